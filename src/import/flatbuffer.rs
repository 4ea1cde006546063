//! Reads FlatBuffers tables by field number, verifying each field as it is read.
#![allow(unsafe_code)]

use std::cell::Cell;

use bytemuck::Pod;
use flatbuffers::{Follow, ForwardsUOffset, InvalidFlatbuffer, Vector, Verifiable, Verifier, VerifierOptions};

use crate::error::{Error, Result, err};

/// A buffer, and how much more may be read from it.
///
/// Any number of offsets may lead to one long vector, so that a small file seems vast. Counting what is read keeps the
/// time and the memory that a load takes in proportion to the file.
pub(crate) struct Reader<'a> {
    buffer: &'a [u8],
    allowance: Cell<usize>,
}

/// What a reference to a table counts for, in bytes.
const TABLE_COST: usize = 32;

impl<'a> Reader<'a> {
    pub fn new(buffer: &'a [u8]) -> Self {
        /// Writers do share some strings and vectors, and importers read some twice.
        const READS_PER_BYTE: usize = 8;
        /// So that the cost of tables never stops a small file.
        const LEAST_ALLOWANCE: usize = 1 << 20;
        let allowance = buffer.len().saturating_mul(READS_PER_BYTE).saturating_add(LEAST_ALLOWANCE);
        Self { buffer, allowance: Cell::new(allowance) }
    }

    pub fn root(&self) -> Result<Table<'_>> {
        let root = flatbuffers::root_with_opts::<RawTable>(&OPTIONS, self.buffer).map_err(corrupt)?;
        Ok(Table(Some((root, &self.allowance))))
    }
}

/// A table, and its reader's allowance. The default one has no fields, as an absent table should behave.
#[derive(Clone, Copy, Default)]
pub(crate) struct Table<'a>(Option<(flatbuffers::Table<'a>, &'a Cell<usize>)>);

/// A table whose fields are not yet verified.
struct RawTable;

impl<'a> Follow<'a> for RawTable {
    type Inner = flatbuffers::Table<'a>;

    unsafe fn follow(buffer: &'a [u8], position: usize) -> Self::Inner {
        // SAFETY: `Follow`'s caller has run `run_verifier` below, which found a table and its vtable at `position`.
        unsafe { flatbuffers::Table::new(buffer, position) }
    }
}

impl Verifiable for RawTable {
    fn run_verifier(verifier: &mut Verifier<'_, '_>, position: usize) -> Result<(), InvalidFlatbuffer> {
        verifier.visit_table(position)?.finish();
        Ok(())
    }
}

/// The length and the elements of a vector, with no demand on the elements' alignment, which some writers neglect.
struct RawVector<T>(std::marker::PhantomData<T>);

impl<'a, T> Follow<'a> for RawVector<T> {
    type Inner = &'a [u8];

    unsafe fn follow(buffer: &'a [u8], position: usize) -> &'a [u8] {
        let (len, elements) = buffer[position..].split_at(size_of::<u32>());
        &elements[..bytemuck::pod_read_unaligned::<u32>(len) as usize * size_of::<T>()]
    }
}

impl<T> Verifiable for RawVector<T> {
    fn run_verifier(verifier: &mut Verifier<'_, '_>, position: usize) -> Result<(), InvalidFlatbuffer> {
        let len = verifier.get_uoffset(position)? as usize;
        verifier.range_in_buffer(position + size_of::<u32>(), len.saturating_mul(size_of::<T>()))
    }
}

const OPTIONS: VerifierOptions = VerifierOptions {
    max_depth: 4,
    max_tables: 1 << 24,
    max_apparent_size: usize::MAX,
    ignore_missing_null_terminator: true,
};

#[cold]
fn corrupt(_: InvalidFlatbuffer) -> Error {
    err!(InvalidModel, "the file is truncated or corrupt: an offset in it leads to no valid data")
}

fn numbers_in<T: Pod>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> + Clone {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

impl<'a> Table<'a> {
    /// Counts bytes that the caller copies or parses against the reader's allowance.
    pub fn charge(self, bytes: usize) -> Result<()> {
        let Some((_, allowance)) = self.0 else { return Ok(()) };
        let repeats = || err!(InvalidModel, "the file refers to the same data many more times than any writer does");
        allowance.set(allowance.get().checked_sub(bytes).ok_or_else(repeats)?);
        Ok(())
    }

    pub fn is_present(self) -> bool {
        self.0.is_some()
    }

    /// Where the table is in its buffer.
    pub fn position(self) -> Option<usize> {
        Some(self.0?.0.loc())
    }

    /// The first `len` bytes of a field of the table at `position`, if the table is sound and has the field.
    pub fn field_bytes(buffer: &'a [u8], position: usize, field: u16, len: usize) -> Option<&'a [u8]> {
        /// A vtable starts with its own size and the table's.
        const HEADER_ENTRIES: u16 = 2;
        let slot = field.checked_add(HEADER_ENTRIES)?.checked_mul(size_of::<u16>() as u16)?;
        let start = Verifier::new(&OPTIONS, buffer).visit_table(position).ok()?.deref(slot).ok()??;
        buffer.get(start..)?.get(..len)
    }

    /// A number whose default is zero. Fields count from zero in the schema's order, and a union takes two.
    pub fn get<T: Follow<'a, Inner = T> + Verifiable + Default + 'a>(self, field: u16) -> Result<T> {
        self.get_or(field, T::default())
    }

    pub fn get_or<T: Follow<'a, Inner = T> + Verifiable + 'a>(self, field: u16, default: T) -> Result<T> {
        Ok(self.field::<T>(field)?.unwrap_or(default))
    }

    /// A `bool` whose default is false.
    pub fn flag(self, field: u16) -> Result<bool> {
        Ok(self.get::<u8>(field)? != 0)
    }

    /// A `bool` whose default is true.
    pub fn flag_or_true(self, field: u16) -> Result<bool> {
        Ok(self.get_or(field, 1u8)? != 0)
    }

    /// An `int` that may not be negative, and whose default is zero.
    pub fn size(self, field: u16) -> Result<usize> {
        self.size_or(field, 0)
    }

    /// An `int` that may not be negative.
    pub fn size_or(self, field: u16, default: i32) -> Result<usize> {
        let size = self.get_or(field, default)?;
        usize::try_from(size).map_err(|_| err!(InvalidModel, "a size or an index is negative: {size}"))
    }

    pub fn table(self, field: u16) -> Result<Self> {
        Ok(self.field::<ForwardsUOffset<RawTable>>(field)?.map(|table| self.child(table)).unwrap_or_default())
    }

    /// The root of a flatbuffer that a vector of bytes holds.
    #[cfg(feature = "pipeline")]
    pub fn nested(self, field: u16) -> Result<Self> {
        Ok(self.child(flatbuffers::root_with_opts::<RawTable>(&OPTIONS, self.bytes(field)?).map_err(corrupt)?))
    }

    pub fn tables(self, field: u16) -> Result<Vec<Self>> {
        let tables = self.field::<ForwardsUOffset<Vector<'a, ForwardsUOffset<RawTable>>>>(field)?.unwrap_or_default();
        self.charge(tables.len().saturating_mul(TABLE_COST))?;
        Ok(tables.iter().map(|table| self.child(table)).collect())
    }

    /// A string or a vector of bytes; empty if absent.
    pub fn bytes(self, field: u16) -> Result<&'a [u8]> {
        let bytes = self.bytes_in_place(field)?;
        self.charge(bytes.len()).map(|()| bytes)
    }

    /// [`Self::bytes`] that the caller will neither copy nor parse, and that any number of tables may share.
    pub fn bytes_in_place(self, field: u16) -> Result<&'a [u8]> {
        Ok(self.field::<ForwardsUOffset<RawVector<u8>>>(field)?.unwrap_or_default())
    }

    /// A string; empty if absent. Bytes that are not UTF-8 become replacement characters.
    pub fn string(self, field: u16) -> Result<std::borrow::Cow<'a, str>> {
        // The strict check is several times as fast, and a language model has megabytes of names.
        let bytes = self.bytes(field)?;
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into))
    }

    /// A vector of numbers; empty if absent.
    pub fn vector<T: Pod>(self, field: u16) -> Result<Vec<T>> {
        Ok(self.optional_vector(field)?.unwrap_or_default())
    }

    pub fn optional_vector<T: Pod>(self, field: u16) -> Result<Option<Vec<T>>> {
        Ok(self.vector_bytes::<T>(field)?.map(|bytes| numbers_in(bytes).collect()))
    }

    /// [`Self::vector`], read where it lies.
    pub fn numbers<T: Pod>(self, field: u16) -> Result<impl ExactSizeIterator<Item = T> + Clone> {
        Ok(numbers_in(self.vector_bytes::<T>(field)?.unwrap_or_default()))
    }

    fn vector_bytes<T: Pod>(self, field: u16) -> Result<Option<&'a [u8]>> {
        let bytes = self.field::<ForwardsUOffset<RawVector<T>>>(field)?;
        self.charge(bytes.map_or(0, <[u8]>::len)).map(|()| bytes)
    }

    fn child(self, table: flatbuffers::Table<'a>) -> Self {
        Self(self.0.map(|(_, allowance)| (table, allowance)))
    }

    fn field<T: Follow<'a> + Verifiable + 'a>(self, field: u16) -> Result<Option<T::Inner>> {
        let Some((table, _)) = self.0 else { return Ok(None) };
        // The table and its vtable were verified when the table was reached.
        let position = match table.vtable().get(flatbuffers::field_index_to_field_offset(field)) {
            0 => return Ok(None),
            offset => table.loc() + usize::from(offset),
        };
        T::run_verifier(&mut Verifier::new(&OPTIONS, table.buf()), position).map_err(corrupt)?;
        // SAFETY: the field has just been verified as a `T`.
        Ok(Some(unsafe { T::follow(table.buf(), position) }))
    }
}
