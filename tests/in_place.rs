//! Working in place, on variables and on carried inputs, changes no result.

use fastrand::Rng;
use serin::{DType, ErrorKind, Interpreter, Limit, ModelOptions};

use crate::support::builder::{Field, File, Graph, text};
use crate::support::{fails, run, start};

const LEN: usize = 4;
const VARIABLES: usize = 2;
const ENDS: usize = 3;

type Values = [f32; LEN];

/// One step of a program. Each number names an earlier value, or a variable.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// Puts the first element of `from` at a position of `into`.
    Update {
        into: usize,
        from: usize,
        position: usize,
    },
    Subtract(usize, usize),
    Reshape(usize),
    Rotate(usize),
    Read(usize),
    Assign {
        variable: usize,
        value: usize,
    },
    /// Calls a subgraph that negates the first variable.
    NegateElsewhere,
}

/// Its first values are its inputs.
#[derive(Debug)]
struct Program {
    steps: Vec<Step>,
    outputs: [usize; ENDS],
}

impl Program {
    fn random(random: &mut Rng) -> Self {
        let mut count = ENDS;
        let mut steps = Vec::new();
        for _ in 0..random.usize(1..12) {
            let [a, b] = [(); 2].map(|()| count - 1 - random.usize(..count).min(random.usize(..count)));
            let variable = random.usize(..VARIABLES);
            let step = match random.usize(..13) {
                0..4 => Step::Update { into: a, from: b, position: random.usize(..LEN) },
                4 => Step::Subtract(a, b),
                5 => Step::Reshape(a),
                6 => Step::Rotate(a),
                7..10 => Step::Read(variable),
                10..12 => Step::Assign { variable, value: a },
                _ => Step::NegateElsewhere,
            };
            count += usize::from(!matches!(step, Step::Assign { .. } | Step::NegateElsewhere));
            steps.push(step);
        }
        Self { steps, outputs: [(); ENDS].map(|()| random.usize(..count)) }
    }

    fn evaluate(&self, inputs: [Values; ENDS], variables: &mut [Values; VARIABLES]) -> [Values; ENDS] {
        let mut values = inputs.to_vec();
        for &step in &self.steps {
            let each = |element: &dyn Fn(usize) -> f32| std::array::from_fn(element);
            match step {
                Step::Update { into, from, position } => {
                    values.push(each(&|at| if at == position { values[from][0] } else { values[into][at] }));
                }
                Step::Subtract(a, b) => values.push(each(&|at| values[a][at] - values[b][at])),
                Step::Reshape(a) => values.push(values[a]),
                Step::Rotate(a) => values.push(each(&|at| values[a][(at + 1) % LEN])),
                Step::Read(variable) => values.push(variables[variable]),
                Step::Assign { variable, value } => variables[variable] = values[value],
                Step::NegateElsewhere => variables[0] = variables[0].map(|value| -value),
            }
        }
        self.outputs.map(|output| values[output])
    }

    fn file(&self) -> Vec<u8> {
        let mut main = Graph::default();
        main.op("CALL_ONCE", &[], &[]).options(vec![(0, Field::I32(1))]);
        let mut values: Vec<i32> = (0..ENDS).map(|_| main.input("", DType::F32, &[LEN as i32])).collect();
        for &step in &self.steps {
            let result = write_step(&mut main, step, &values);
            values.extend(result);
        }
        for output in self.outputs {
            // A copy that is only a view, so that one value can be several outputs.
            let view = write_step(&mut main, Step::Reshape(output), &values).unwrap();
            main.add_output(view);
        }

        let mut begin = Graph::default();
        for variable in 0..VARIABLES {
            let value = begin.constant("", &[LEN as i32], &first_value(ENDS + variable));
            write_step(&mut begin, Step::Assign { variable, value: 0 }, &[value]);
        }
        let mut negate = Graph::default();
        let old = write_step(&mut negate, Step::Read(0), &[]).unwrap();
        let new = negate.tensor("", DType::F32, &[LEN as i32]);
        negate.op("NEG", &[old], &[new]);
        write_step(&mut negate, Step::Assign { variable: 0, value: 0 }, &[new]);
        File::new([main, begin, negate]).build()
    }
}

fn first_value(number: usize) -> Values {
    std::array::from_fn(|at| (10 * number + at + 1) as f32)
}

fn handle(graph: &mut Graph, variable: usize) -> i32 {
    let handle = graph.tensor("", DType::Resource, &[]);
    graph.op("VAR_HANDLE", &[], &[handle]).options(vec![(1, text(&variable.to_string()))]);
    handle
}

fn slice(graph: &mut Graph, value: i32, start: usize, len: usize) -> i32 {
    let [start, size] = [start, len].map(|number| graph.constant("", &[1], &[number as i32]));
    let part = graph.tensor("", DType::F32, &[len as i32]);
    graph.op("SLICE", &[value, start, size], &[part]);
    part
}

fn write_step(graph: &mut Graph, step: Step, values: &[i32]) -> Option<i32> {
    let (operator, inputs) = match step {
        Step::Update { into, from, position } => {
            let element = slice(graph, values[from], 0, 1);
            ("DYNAMIC_UPDATE_SLICE", vec![values[into], element, graph.constant("", &[1], &[position as i32])])
        }
        Step::Subtract(a, b) => ("SUB", vec![values[a], values[b]]),
        Step::Reshape(a) => ("RESHAPE", vec![values[a], graph.constant("", &[1], &[LEN as i32])]),
        Step::Rotate(a) => ("CONCATENATION", vec![slice(graph, values[a], 1, LEN - 1), slice(graph, values[a], 0, 1)]),
        Step::Read(variable) => ("READ_VARIABLE", vec![handle(graph, variable)]),
        Step::Assign { variable, value } => {
            let handle = handle(graph, variable);
            graph.op("ASSIGN_VARIABLE", &[handle, values[value]], &[]);
            return None;
        }
        Step::NegateElsewhere => {
            let always = graph.constant("", &[], &[1u8]);
            let condition = graph.tensor("", DType::Bool, &[]);
            graph.op("CAST", &[always], &[condition]);
            graph.op("IF", &[condition], &[]).options(vec![(0, Field::I32(2)), (1, Field::I32(2))]);
            return None;
        }
    };
    let result = graph.tensor("", DType::F32, &[LEN as i32]);
    graph.op(operator, &inputs, &[result]);
    Some(result)
}

#[test]
fn random_programs_give_what_plain_copies_give() {
    let mut random = Rng::with_seed(1);
    for _ in 0..1500 {
        let program = Program::random(&mut random);
        let mut interpreter = start(program.file());
        let mut inputs: [Values; ENDS] = std::array::from_fn(first_value);
        let mut variables: [Values; VARIABLES] = std::array::from_fn(|variable| first_value(ENDS + variable));
        let carried = random.usize(..=ENDS);
        for (index, input) in inputs.iter().enumerate() {
            interpreter.set_input_floats(index, input).unwrap();
        }
        (0..carried).for_each(|index| interpreter.carry(index, index).unwrap());
        for _ in 0..4 {
            interpreter.invoke().unwrap();
            let outputs = program.evaluate(inputs, &mut variables);
            inputs[..carried].copy_from_slice(&outputs[..carried]);
            for index in 0..ENDS {
                let output = interpreter.output(index).unwrap().to_floats().unwrap();
                assert_eq!(output, outputs[index], "output {index}, with {carried} carried: {program:?}");
                let input = interpreter.input(index).unwrap().to_floats().unwrap();
                assert_eq!(input, inputs[index], "input {index}, with {carried} carried: {program:?}");
            }
        }
    }
}

const LARGE: usize = 1 << 18;
const LARGE_BYTES: usize = LARGE * size_of::<f32>();

fn start_within(bytes: usize, file: Vec<u8>) -> Interpreter {
    Interpreter::new(&ModelOptions::new().limit(Limit::MemoryBytes, bytes as u64).load_buffer(file).unwrap()).unwrap()
}

/// Writes its first input at `position` of a large variable, and gives the element at `wanted`.
fn large_variable() -> Vec<u8> {
    let mut main = Graph::default();
    main.op("CALL_ONCE", &[], &[]).options(vec![(0, Field::I32(1))]);
    let element = main.input("element", DType::F32, &[1]);
    let [position, wanted] = ["position", "wanted"].map(|name| main.input(name, DType::I32, &[1]));
    let variable = handle(&mut main, 0);
    let [old, new, again] = [(); 3].map(|()| main.tensor("", DType::F32, &[LARGE as i32]));
    let found = main.output("found", DType::F32, &[1]);
    main.op("READ_VARIABLE", &[variable], &[old]).op("DYNAMIC_UPDATE_SLICE", &[old, element, position], &[new]);
    main.op("ASSIGN_VARIABLE", &[variable, new], &[]).op("READ_VARIABLE", &[variable], &[again]);
    main.op("GATHER", &[again, wanted], &[found]);

    let mut begin = Graph::default();
    let ones = begin.constant("", &[LARGE as i32], &vec![1f32; LARGE]);
    write_step(&mut begin, Step::Assign { variable: 0, value: 0 }, &[ones]);
    File::new([main, begin]).build()
}

#[test]
fn a_variable_is_updated_with_no_room_for_a_copy_and_survives_a_failed_invoke() {
    let mut interpreter = start_within(LARGE_BYTES * 3 / 2, large_variable());
    interpreter.set_input_scalar("position", 7).unwrap();
    assert_eq!(run(&mut interpreter, &[5.]), [1.]);
    interpreter.set_input_scalar("position", 8).unwrap();
    interpreter.set_input_scalar("wanted", LARGE as i64).unwrap();
    fails(interpreter.invoke(), ErrorKind::InvalidValue, &["GATHER"]);
    interpreter.set_input_scalar("wanted", 7).unwrap();
    assert_eq!(run(&mut interpreter, &[6.]), [5.]);
}

#[test]
fn an_elementwise_operator_writes_over_a_large_input_that_nothing_else_needs() {
    let mut graph = Graph::default();
    let x = graph.input("x", DType::I32, &[LARGE as i32]);
    let [negated, doubled] = [(); 2].map(|()| graph.tensor("", DType::I32, &[LARGE as i32]));
    let y = graph.output("y", DType::I32, &[LARGE as i32]);
    graph.op("NEG", &[x], &[negated]).op("SUB", &[x, negated], &[doubled]).op("MUL", &[doubled, x], &[y]);
    let mut interpreter = start_within(LARGE_BYTES * 5 / 2, graph.build());
    let values: Vec<i32> = (0..LARGE as i32).map(|index| index % 1000).collect();
    interpreter.set_input_values(0, &values).unwrap();
    interpreter.invoke().unwrap();
    let expected: Vec<i32> = values.iter().map(|x| 2 * x * x).collect();
    assert_eq!(interpreter.output(0).unwrap().values::<i32>().unwrap(), expected);
}
