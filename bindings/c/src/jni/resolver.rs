//! `Resolver`, and the app's operators behind `OperatorBridge`.

use std::sync::{Arc, Mutex};

use engine::{CustomOperator, DType, Error, ErrorKind, Evaluation, NodeInfo, Resolver, Result, TensorView};
use jni::jni_str;
use jni::objects::{JByteArray, JObject};
use jni::sys::jlong;

use super::handles::{self, Object, lock};
use super::java::Bridge;
use super::message::{Reader, Writer};
use super::natives;

impl Object for Mutex<Resolver> {
    fn name() -> &'static str {
        "resolver"
    }
}

struct JavaOperator {
    bridge: Arc<Bridge>,
    /// Which of the bridge's operators this is.
    number: i32,
    output_types: Vec<DType>,
}

impl JavaOperator {
    fn new(bridge: Arc<Bridge>, node: &NodeInfo<'_>) -> Result<Self> {
        let answer = bridge.call(jni_str!("create"), node.options())?;
        let number = Reader(&answer).int()?;
        let output_types = node.outputs().iter().map(|output| output.dtype()).collect();
        Ok(Self { bridge, number, output_types })
    }
}

impl Drop for JavaOperator {
    fn drop(&mut self) {
        // A model's bridge outlives its interpreters. If the bridge has been collected, so has the operator.
        let _ = self.bridge.call(jni_str!("release"), &self.number.to_ne_bytes());
    }
}

impl CustomOperator for JavaOperator {
    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        let mut inputs = Writer::default();
        inputs.int(self.number);
        for index in 0..evaluation.input_count() {
            if let Some(input) = inputs.present(evaluation.input(index).ok()) {
                inputs.tensor(input)?;
            }
        }
        let answer = self.bridge.call(jni_str!("evaluate"), &inputs.0)?;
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
        let bridge = Arc::new(java.bridge(&bridge)?);
        lock(&resolver).add(&java.text(&name)?, move |node| JavaOperator::new(bridge.clone(), node));
        Ok(())
    }
}
