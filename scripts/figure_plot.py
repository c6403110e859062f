"""Draws time against link speed as SVG, on logarithmic axes."""

import math
from dataclasses import dataclass
from html import escape

ROUND_TRIP_SECONDS = 0.02
SPEEDS = {7: "10 Mbit/s", 8: "100 Mbit/s", 9: "1 Gbit/s", 10: "10 Gbit/s"}
LEFT, RIGHT, TOP, BOTTOM = 70, 610, 60, 430
# The Okabe-Ito colours, less yellow. Further curves use them again, dashed.
COLOURS = ["#000000", "#e69f00", "#56b4e9", "#009e73", "#0072b2", "#d55e00", "#cc79a7"]


@dataclass(frozen=True)
class Curve:
    """A protocol's figures on loopback."""

    label: str
    seconds: float
    wire_bytes: float
    rounds: int

    def compute_log_seconds(self, log_speed: float) -> float:
        """Return log10 of the time on a link of 10^log_speed bit/s, if nothing overlaps."""
        transfer = 8 * self.wire_bytes / 10**log_speed
        return math.log10(self.seconds + transfer + self.rounds * ROUND_TRIP_SECONDS)


def format_label(x: float, y: float, label: str, anchor: str = "start") -> str:
    """Return a text element."""
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(label)}</text>'


def format_polyline(points: list[tuple[float, float]], style: str = 'stroke="#ddd"') -> str:
    """Return a polyline element."""
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" {style}/>'


def draw_plot(title: str, curves: list[Curve]) -> str:
    """Return the SVG document."""
    slowest, fastest = min(SPEEDS), max(SPEEDS)
    low = math.floor(min(curve.compute_log_seconds(fastest) for curve in curves))
    high = math.ceil(max(curve.compute_log_seconds(slowest) for curve in curves))

    def to_x(log_speed: float) -> float:
        return LEFT + (RIGHT - LEFT) * (log_speed - slowest) / (fastest - slowest)

    def to_y(log_seconds: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (log_seconds - low) / (high - low)

    method = "Calculated from each protocol's measured time, bytes and rounds"
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 470" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-weight="bold">{format_label(LEFT, 22, title)}</g>',
        format_label(LEFT, 42, f"{method}, at {ROUND_TRIP_SECONDS * 1000:g} ms a round trip"),
    ]
    for power, name in SPEEDS.items():
        parts.append(format_polyline([(to_x(power), TOP), (to_x(power), BOTTOM)]))
        parts.append(format_label(to_x(power), BOTTOM + 22, name, "middle"))
    for power in range(low, high + 1):
        parts.append(format_polyline([(LEFT, to_y(power)), (RIGHT, to_y(power))]))
        parts.append(format_label(LEFT - 8, to_y(power) + 4, f"{10**power:g} s", "end"))
    steps = [tenths / 10 for tenths in range(10 * slowest, 10 * fastest + 1)]
    for index, curve in enumerate(curves):
        dashes = "6 4" if index >= len(COLOURS) else "none"
        colour = COLOURS[index % len(COLOURS)]
        style = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        parts.append(
            format_polyline(
                [(to_x(step), to_y(curve.compute_log_seconds(step))) for step in steps], style
            )
        )
        row = TOP + 10 + 22 * index
        parts.append(format_polyline([(RIGHT + 20, row), (RIGHT + 48, row)], style))
        parts.append(format_label(RIGHT + 56, row + 4, curve.label))
    return "\n".join([*parts, "</svg>\n"])
