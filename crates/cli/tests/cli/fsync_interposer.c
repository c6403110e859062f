/* Preloaded, this reports the target of each fsync. With SYNC_ERRNO set, each one fails with it.
 * With SYNC_GATE set, that of a temporary file blocks while the file SYNC_GATE exists. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *describe_file(int file) {
    char pattern[64];
    struct stat status;
    glob_t matches;
    fstat(file, &status);
    if (S_ISDIR(status.st_mode)) {
        sprintf(pattern, "/proc/self/fd/%d/*.recovered", file);
        return glob(pattern, 0, NULL, &matches) == GLOB_NOMATCH ? "directory" : "before the rename";
    }
    return status.st_nlink == 0 ? "temporary file" : "file";
}

int fsync(int file) {
    const char *description = describe_file(file), *gate = getenv("SYNC_GATE");
    dprintf(2, "synced: %s\n", description);
    while (gate && strcmp(description, "temporary file") == 0 && access(gate, F_OK) == 0) {
        usleep(10000);
    }
    const char *failure = getenv("SYNC_ERRNO");
    errno = failure ? atoi(failure) : 0;
    return failure ? -1 : 0;
}
