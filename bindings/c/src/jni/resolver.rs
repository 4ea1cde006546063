//! `Resolver`, and the app's operators behind `OperatorBridge`.

use std::sync::{Arc, Mutex};

use engine::{CustomOperator, DType, Error, ErrorKind, Evaluation, NodeInfo, Resolver, Result, TensorView};
use jni::jni_str;
use jni::objects::{JByteArray, JObject};
use jni::sys::jlong;

use super::handles::{self, Object, lock};
use super::java::Kept;
use super::message::{Reader, Writer};
use super::{Java, natives};

impl Object for Mutex<Resolver> {
    fn name() -> &'static str {
        "resolver"
    }
}

struct JavaOperator {
    bridge: Kept,
    output_types: Vec<DType>,
}

impl JavaOperator {
    fn new(factory: &Kept, node: &NodeInfo<'_>) -> Result<Self> {
        Java::attach(|java| {
            let bridge = java.call_for_object(factory, jni_str!("fork"))?;
            java.call_back(&bridge, jni_str!("create"), node.options())?;
            Ok(Self { bridge, output_types: node.outputs().iter().map(|output| output.dtype()).collect() })
        })
    }
}

impl CustomOperator for JavaOperator {
    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        let mut inputs = Writer::default();
        for index in 0..evaluation.input_count() {
            if let Some(input) = inputs.present(evaluation.input(index).ok()) {
                inputs.tensor(input)?;
            }
        }
        let answer = Java::attach(|java| java.call_back(&self.bridge, jni_str!("evaluate"), &inputs.0))?;
        let mut answer = Reader(&answer);
        let mut shape = Vec::new();
        let wanted = self.output_types.len();
        let got = answer.size()?;
        if wanted != got {
            return Err(Error::new(ErrorKind::Callback, format!("has {wanted} outputs, and its operator gave {got}")));
        }
        for (index, &declared) in self.output_types.iter().enumerate() {
            let output = answer.tensor(&mut shape)?;
            let dtype = if signed(declared) == output.dtype() { declared } else { output.dtype() };
            evaluation.set_output(index, TensorView::from_bytes(dtype, output.shape(), output.bytes()))?;
        }
        Ok(())
    }
}

/// The type whose Java array holds `dtype`.
fn signed(dtype: DType) -> DType {
    match dtype {
        DType::U8 => DType::I8,
        DType::U16 => DType::I16,
        DType::U32 => DType::I32,
        DType::U64 => DType::I64,
        other => other,
    }
}

natives! { "Resolver":
    fn nativeCreate(_) -> jlong {
        Ok(handles::insert(Arc::new(Mutex::new(Resolver::new()))))
    }

    fn nativeAdd(java, resolver: JObject<'_>, name: JByteArray<'_>, bridge: JObject<'_>) {
        let resolver = handles::get::<Mutex<Resolver>>(java, &resolver)?;
        let factory = java.keep(&bridge)?;
        lock(&resolver).add(&java.text(&name)?, move |node| JavaOperator::new(&factory, node));
        Ok(())
    }
}
