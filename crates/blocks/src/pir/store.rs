//! Private decoding of a sparse OKVS (Zhang et al., CCS 2024). The client retrieves each key's
//! three sparse cells by PIR, and downloads the few dense cells, which every key needs.

use bytemuck::Pod;

use super::{ClientKey, Pir, PirSizes, PreparedTable, ServerKey};
use crate::hashing::Buckets;
use crate::okvs::{DENSE_CELL_COUNT, DenseSums, Okvs, Value};
use crate::{Block, Buffer, Party, Result};

/// The public parameters of an OKVS and of its retrieval.
pub struct PirStore {
    /// The parameters of the OKVS.
    pub okvs: Okvs,
    pub(super) pir: Pir,
}

/// An OKVS table that is preprocessed for any number of clients.
pub struct PreparedStore<T: Pod> {
    table: PreparedTable,
    dense_cells: Buffer<T>,
}

/// A client's state after the setup.
pub struct StoreClient<T: Pod> {
    key: ClientKey,
    /// The dense cells of each cluster.
    pub dense_cells: Buffer<[T; DENSE_CELL_COUNT]>,
}

/// The cells that some keys select.
pub struct FetchedCells<T: Pod> {
    /// The indices of the keys in each cluster.
    pub clusters: Buckets<u32>,
    /// Each key's three sparse cells.
    pub sparse_cells: Buffer<[T; 3]>,
    /// For each key, a bit for each dense cell of its cluster.
    pub dense_bits: Buffer<u64>,
}

impl PirStore {
    /// Creates the parameters for at most `keys` encoded keys and `query_count` queries, each of
    /// which reads the first `cell_bytes` bytes of its cells.
    pub fn new(party: &mut Party, keys: usize, query_count: usize, cell_bytes: usize) -> Self {
        let okvs = Okvs::new(party, keys, 1);
        let pir = Pir::new(
            party,
            PirSizes { cell_count: okvs.cell_count(), cell_bytes, batch_size: 3 * query_count },
        );
        Self { okvs, pir }
    }

    /// Performs the server's preprocessing, which is independent of the clients.
    pub fn prepare_table<T: Pod + Sync>(&self, cells: &[T]) -> PreparedStore<T> {
        let mut dense = Buffer::zeroed(self.okvs.cluster_count() * DENSE_CELL_COUNT);
        for (dense, cluster) in
            dense.chunks_mut(DENSE_CELL_COUNT).zip(cells.chunks(self.okvs.cells_per_cluster()))
        {
            dense.copy_from_slice(&cluster[cluster.len() - DENSE_CELL_COUNT..]);
        }
        PreparedStore { table: self.pir.prepare_table(cells), dense_cells: dense }
    }

    /// Runs the server's side of [`PirStore::set_up_client`].
    pub fn set_up_server<T: Pod>(
        &self,
        party: &mut Party,
        prepared: &PreparedStore<T>,
    ) -> Result<ServerKey> {
        party
            .send(&crate::bits::truncate_cells(&prepared.dense_cells, self.pir.sizes.cell_bytes))?;
        self.pir.recv_key(party)
    }

    /// Runs the client's setup, which is independent of its keys.
    pub fn set_up_client<T: Pod>(&self, party: &mut Party) -> Result<StoreClient<T>> {
        let (key, width) = (self.pir.send_key(party)?, self.pir.sizes.cell_bytes);
        let bytes = party.recv::<u8>(self.okvs.cluster_count() * DENSE_CELL_COUNT * width)?;
        Ok(StoreClient {
            key,
            dense_cells: crate::bits::zero_extend_cells::<T>(bytes.chunks(width)).cast(),
        })
    }

    /// Runs the server's side of [`PirStore::fetch_cells`] and [`PirStore::decode_keys`].
    pub fn answer_query<T: Pod>(
        &self,
        party: &mut Party,
        key: &ServerKey,
        prepared: &PreparedStore<T>,
    ) -> Result<()> {
        self.pir.answer_query(party, key, &prepared.table)
    }

    /// Retrieves the keys' sparse cells.
    pub fn fetch_cells<T: Pod>(
        &self,
        party: &mut Party,
        client: &StoreClient<T>,
        keys: &[Block],
    ) -> Result<FetchedCells<T>> {
        let (clusters, mut rows) = (self.okvs.group_by_cluster(keys), Buffer::from(keys));
        let (rows, mut indices) = (self.okvs.hash_to_rows(&mut rows), Buffer::zeroed(keys.len()));
        for cluster in 0..self.okvs.cluster_count() {
            for key in clusters.get(cluster).iter().map(|&key| key as usize) {
                indices[key] = rows[key]
                    .sparse_indices()
                    .map(|cell| cluster * self.okvs.cells_per_cluster() + cell);
            }
        }
        let sparse = self.pir.fetch_cells::<T>(party, &client.key, indices.as_flattened())?.cast();
        Ok(FetchedCells {
            clusters,
            sparse_cells: sparse,
            dense_bits: Buffer::collect(rows.iter().map(|row| row.dense_bits)),
        })
    }

    /// Decodes each key of a binary OKVS.
    pub fn decode_keys<V: Value>(
        &self,
        party: &mut Party,
        client: &StoreClient<V>,
        keys: &[Block],
    ) -> Result<Buffer<V>> {
        let (fetched, mut values) =
            (self.fetch_cells(party, client, keys)?, Buffer::zeroed(keys.len()));
        for (cluster, dense) in client.dense_cells.iter().enumerate() {
            let dense = DenseSums::new(dense);
            for key in fetched.clusters.get(cluster).iter().map(|&key| key as usize) {
                values[key] = fetched.sparse_cells[key]
                    .into_iter()
                    .fold(dense.sum_subset(fetched.dense_bits[key]), V::add);
            }
        }
        Ok(values)
    }
}
