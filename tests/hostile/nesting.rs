//! However deep or long a model is, it runs or is refused on a thread with a 512 KB stack.

use hdf5_pure::FileBuilder;
use serde_json::json;
use serin::keras::{Layer, Version};
use serin::pipeline::PipelineOptions;
use serin::{DType, ErrorKind, Resolver, Result};

use super::{graph, load, run};
use crate::graphdef::nodes::{input, node, plain, text};
use crate::support::builder::{Field, File, Graph};

const LONG: usize = 2000;

fn on_small_stack<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(512 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, job).unwrap().join().unwrap())
}

/// Tries depths up to the deepest that is accepted, which needs the most stack, and then one far past it.
#[track_caller]
fn is_bounded<T>(attempt: impl Fn(usize) -> Result<T> + Sync) {
    let attempt = |depth| on_small_stack(|| attempt(depth).map(drop));
    attempt(2).unwrap();
    let deepest = (0..400).collect::<Vec<_>>().partition_point(|&depth| depth <= 2 || attempt(depth).is_ok());
    assert!(deepest < 400);
    assert_ne!(attempt(LONG).unwrap_err().kind(), ErrorKind::Internal);
}

fn nest(before: &str, core: &str, after: &str, depth: usize) -> String {
    format!("{}{core}{}", before.repeat(depth), after.repeat(depth))
}

#[test]
fn subgraphs_that_call_each_other() {
    for (operator, callee_fields) in [("IF", &[0, 1][..]), ("WHILE", &[0, 1]), ("STABLEHLO_COMPOSITE", &[1])] {
        is_bounded(|depth| {
            let level = |index: i32| {
                let mut graph = Graph::default();
                let x = graph.input("x", DType::Bool, &[]);
                let y = graph.output("y", DType::Bool, &[]);
                let callees = callee_fields.iter().map(|&field| (field, Field::I32(index + 1))).collect();
                match operator {
                    _ if index == depth as i32 => _ = graph.op("LOGICAL_AND", &[x, x], &[y]),
                    _ => graph.op(operator, &[x, x][usize::from(operator != "IF")..], &[y]).options(callees),
                }
                graph
            };
            run(File::new((0..=depth as i32).map(level).collect::<Vec<_>>()).build())
        });
    }
}

#[test]
fn functions_and_loops_within_each_other() {
    for call in ["NEXT x", "If x x"] {
        is_bounded(|depth| {
            let next = |index: usize| {
                let callee = json!({"func": {"name": format!("f{index}")}});
                node(
                    &format!("y {}", call.replace("NEXT", &format!("f{index}"))),
                    json!({"then_branch": callee, "else_branch": {"func": {"name": "f0"}}}),
                )
            };
            let function = |index: usize| {
                let signature =
                    json!({"name": format!("f{index}"), "inputArg": [{"name": "x"}], "outputArg": [{"name": "y"}]});
                let nodes = if index == 0 { plain("y LogicalNot x") } else { vec![next(index - 1)] };
                json!({"signature": signature, "nodeDef": nodes, "ret": {"y": "y"}})
            };
            let library = json!({"function": (0..=depth).map(function).collect::<Vec<_>>()});
            let main = [vec![input("off", "DT_BOOL")], plain("x LogicalNot off"), vec![next(depth)]].concat();
            run(json!({"modelTopology": {"node": main, "library": library}}).to_string())
        });
    }
    is_bounded(|depth| {
        let level = |n: usize| {
            let inner = if n + 1 == depth { format!("x{}", n + 1) } else { format!("exit{}", n + 1) };
            let rest = format!(
                "head{n} Merge enter{n} next{n}; go{n} LoopCond head{n}; gate{n} Switch head{n} go{n}; exit{n} Exit gate{n}; \
                x{} Identity gate{n}:1; stop{n} Less {inner} {inner}; next{n} NextIteration stop{n}",
                n + 1
            );
            [vec![node(&format!("enter{n} Enter x{n}"), json!({"frame_name": text(&n.to_string())}))], plain(&rest)]
                .concat()
        };
        run(graph(&[vec![input("off", "DT_BOOL")], plain("x0 LogicalNot off"), (0..depth).flat_map(level).collect()]))
    });
}

#[test]
fn json_and_protocol_buffers() {
    is_bounded(|depth| {
        let model = graph(&[vec![input("x", "DT_FLOAT")], plain("y Neg x")]);
        run(format!(r#"{{"signature": {{"inputs": {{}}, "more": {}}}, {}"#, nest("[", "", "]", depth), &model[1..]))
    });
    // Groups, which a reader must skip.
    is_bounded(|depth| {
        let node = b"\x0a\x16\x0a\x01x\x12\x0bPlaceholder\x2a\x0b\x0a\x05dtype\x12\x02\x30\x01";
        run([&[0x0a, node.len() as u8 - 2], &node[2..], nest("\x7b", "", "\x7c", depth).as_bytes()].concat())
    });
}

fn layer(class: &str, config: &str) -> String {
    format!(r#"{{"class_name": "{class}", "config": {{"name": "{class}", {config}}}}}"#)
}

fn sequential(layers: &str) -> String {
    let input = layer("InputLayer", r#""batch_input_shape": [null, 2, 2]"#);
    layer("Sequential", &format!(r#""layers": [{input}, {layers}]"#))
}

fn run_keras(config: String) -> Result<()> {
    run(&config)?;
    let layer = Layer::from_json(&config, &Resolver::new())?;
    layer.to_json(Version::Keras2).and(layer.to_json(Version::Keras3)).map(drop)
}

#[test]
fn keras_models_and_wrappers_within_each_other() {
    let relu = layer("ReLU", r#""max_value": 6"#);
    let wrappers = [
        (r#"{"class_name": "Sequential", "config": {"name": "inner", "layers": ["#, "]}}"),
        (r#"{"class_name": "Sequential", "config": ["#, "]}"),
    ];
    for (before, after) in wrappers {
        is_bounded(|depth| run_keras(sequential(&nest(before, &relu, after, depth))));
    }
    let distributed = r#"{"class_name": "TimeDistributed", "config": {"name": "each", "layer": "#;
    is_bounded(|depth| {
        Layer::from_json(&nest(distributed, &relu, "}}", depth), &Resolver::new())?.to_json(Version::Keras3)
    });
    let functional = |inbound: &str| {
        let input =
            r#"{"class_name": "InputLayer", "name": "x", "config": {"name": "x", "batch_input_shape": [null, 2]}}"#;
        format!(
            r#"{{"class_name": "Functional", "name": "y", "inbound_nodes": {inbound}, "config": {{"name": "y",
            "input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]], "layers": [{input}, "#
        )
    };
    let inbound = r#"[[["x", 0, 0, {}]]]"#;
    let core = |inbound: &str| {
        format!(r#"{{"class_name": "ReLU", "name": "y", "inbound_nodes": {inbound}, "config": {{"name": "y"}}}}"#)
    };
    is_bounded(|depth| run_keras(nest(&functional(inbound), &core(inbound), "]}}", depth)));
    is_bounded(|depth| run_keras(nest(&functional("[]"), &core(&nest("[", inbound, "]", depth)), "]}}", 1)));
}

#[test]
fn hdf5_groups_within_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let [config, weights] = ["config.json", "weights.h5"].map(|name| folder.path().join(name));
    std::fs::write(&config, sequential(&layer("ReLU", r#""max_value": 6"#))).unwrap();
    is_bounded(|depth| {
        // The writer needs more stack than the reader may have.
        let write = move || {
            let mut file = FileBuilder::new();
            let innermost = file.create_group("g").finish();
            let outermost = (0..depth.min(200)).fold(innermost, |inner, _| {
                let mut group = file.create_group("g");
                group.add_group(inner);
                group.finish()
            });
            file.add_group(outermost);
            file.finish().unwrap()
        };
        let file = std::thread::Builder::new().stack_size(16 << 20).spawn(write).unwrap().join().unwrap();
        std::fs::write(&weights, file).unwrap();
        serin::ModelOptions::new().weights(&weights).load_file(&config)
    });
}

#[test]
fn pipeline_files_and_their_patterns() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::I32, &[1, 4]);
    graph.add_output(x);
    let model = load(graph.build()).unwrap();
    let answer = |file: &[String]| {
        let mut options = PipelineOptions::new();
        options.json(r#"{"inputs": {"type": "text", "vocabulary": ["<UNKNOWN>"], "pattern": " "}, "outputs": []}"#);
        file.iter().fold(&mut options, |options, text| options.json(text)).create(&model)?.run("a b")
    };
    is_bounded(|depth| answer(&vec![format!(r#"{{"parameters": {}}}"#, nest(r#"{"a": "#, "1", "}", depth)); 2]));
    is_bounded(|depth| answer(&[json!({"inputs": {"pattern": nest("(", " ", ")+", depth)}}).to_string()]));
}

#[test]
fn long_chains_of_nodes() {
    let mut chain = Graph::default();
    let first = chain.input("x", DType::F32, &[2, 2]);
    let order = chain.constant("order", &[2], &[1, 0]);
    let last = (0..LONG).fold(first, |x, index| {
        let y = chain.tensor("", DType::F32, &[2, 2]);
        match index % 100 {
            0 => chain.op("TRANSPOSE", &[x, order], &[y]),
            _ => chain.op("MUL", &[x, first], &[y]),
        };
        y
    });
    chain.add_output(last);
    let nodes = (0..LONG).rev().map(|n| node(&format!("n{} Neg n{n}", n + 1), json!({})));
    let frozen = graph(&[nodes.collect(), vec![input("n0", "DT_FLOAT")]]);
    let layers = (0..LONG).rev().map(|n| {
        let inbound = json!([[[format!("n{n}"), 0, 0, {}]]]);
        json!({"class_name": "ReLU", "name": format!("n{}", n + 1), "config": {"name": format!("n{}", n + 1)}, "inbound_nodes": inbound})
    });
    let start =
        json!({"class_name": "InputLayer", "name": "n0", "config": {"name": "n0", "batch_input_shape": [null, 2]}});
    let layers: Vec<_> = layers.chain([start]).collect();
    let config = json!({"name": "m", "layers": layers, "input_layers": [["n0", 0, 0]], "output_layers": [[format!("n{LONG}"), 0, 0]]});
    let keras = json!({"class_name": "Functional", "config": config}).to_string();
    for file in [chain.build(), frozen.into(), keras.into()] {
        on_small_stack(|| run(file).map(drop)).unwrap();
    }
}
