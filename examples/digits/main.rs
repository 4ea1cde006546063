//! Reads a handwritten digit: `cargo run --example digits`.

use serin::{Interpreter, Model};

#[rustfmt::skip]
const PICTURE: [&str; 8] = [
    "..#####.",
    "..#####.",
    ".....##.",
    "....##..",
    "....##..",
    "...##...",
    "...##...",
    "...#....",
];

fn main() -> serin::Result<()> {
    let image: Vec<f32> = PICTURE.concat().chars().map(|pixel| f32::from(pixel == '#')).collect();

    let model = Model::from_buffer(include_bytes!("digits.tflite"))?;
    let mut interpreter = Interpreter::new(&model)?;
    interpreter.set_input_values("image", &image)?;
    interpreter.invoke()?;
    let probabilities: &[f32] = interpreter.output("probabilities")?.values()?;

    if let Some((digit, probability)) = probabilities.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)) {
        println!("{}\nThis is a {digit} (probability {probability:.2}).", PICTURE.join("\n"));
    }
    Ok(())
}
