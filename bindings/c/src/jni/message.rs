//! Structured values as flat bytes, which cost one array to pass. `MessageReader.java` and `MessageWriter.java` are
//! the other end. Numbers take 32 bits in the machine's order, and a run of anything starts with its length.

use engine::{DType, Error, ErrorKind, Quantization, Result, TensorInfo, TensorView};

use super::unsigned;

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn int(&mut self, value: i32) -> &mut Self {
        self.0.extend(value.to_ne_bytes());
        self
    }

    /// Writes whether there is a value, and hands it back to be written.
    pub fn present<T>(&mut self, value: Option<T>) -> Option<T> {
        self.int(value.is_some().into());
        value
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.int(bytes.len() as i32).0.extend_from_slice(bytes);
        self
    }

    pub fn ints(&mut self, values: &mut dyn ExactSizeIterator<Item = i32>) -> &mut Self {
        self.int(values.len() as i32).0.extend(values.flat_map(i32::to_ne_bytes));
        self
    }

    pub fn shape(&mut self, shape: &[usize]) -> &mut Self {
        self.ints(&mut shape.iter().map(|&size| size as i32))
    }

    pub fn info(&mut self, info: &TensorInfo) {
        self.bytes(info.name().as_bytes()).int(info.dtype() as i32);
        if let Some(shape) = self.present(info.shape()) {
            self.ints(&mut (0..shape.len()).map(|axis| if info.is_free(axis) { -1 } else { shape[axis] as i32 }));
        }
        self.quantization(info.quantization());
    }

    pub fn tensor(&mut self, tensor: TensorView<'_>) -> Result<()> {
        self.int(tensor.dtype() as i32).shape(tensor.shape()).quantization(tensor.quantization());
        let no_room = |_| Error::new(ErrorKind::OutOfMemory, format!("there is no memory to copy {tensor}"));
        self.0.try_reserve(tensor.bytes().len() + size_of::<i32>()).map_err(no_room)?;
        self.bytes(tensor.bytes());
        Ok(())
    }

    fn quantization(&mut self, quantization: Option<&Quantization>) {
        if let Some(quantization) = self.present(quantization) {
            self.ints(&mut quantization.zero_points().iter().copied());
            self.0.extend(quantization.scales().iter().flat_map(|scale| scale.to_ne_bytes()));
            self.int(quantization.axis() as i32);
        }
    }
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn int(&mut self) -> Result<i32> {
        let (word, rest) = self.0.split_first_chunk().ok_or_else(mismatched)?;
        self.0 = rest;
        Ok(i32::from_ne_bytes(*word))
    }

    pub fn size(&mut self) -> Result<usize> {
        unsigned(self.int()?, "a size")
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.size()?;
        self.0.split_off(..len).ok_or_else(mismatched)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| mismatched())
    }

    /// A tensor, whose shape goes in `shape`.
    pub fn tensor<'s>(&mut self, shape: &'s mut Vec<usize>) -> Result<TensorView<'s>>
    where
        'a: 's,
    {
        let dtype = dtype(self.int()?)?;
        *shape = (0..self.size()?).map(|_| self.size()).collect::<Result<_>>()?;
        Ok(TensorView::from_bytes(dtype, shape, self.bytes()?))
    }
}

/// The error for what the Java classes of this version never send.
pub fn mismatched() -> Error {
    Error::new(ErrorKind::Internal, "the Java classes and the native library are of different versions")
}

pub fn dtype(code: i32) -> Result<DType> {
    DType::from_code(code).ok_or_else(mismatched)
}

/// The rest of a callback's answer, or the failure that it reports.
pub fn unwrap_answer(mut answer: Vec<u8>) -> Result<Vec<u8>> {
    let mut reader = Reader(&answer);
    if reader.int()? == 0 {
        return Err(Error::new(ErrorKind::Callback, reader.text()?));
    }
    answer.drain(..size_of::<i32>());
    Ok(answer)
}
