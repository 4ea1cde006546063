use super::*;
use crate::tensor::Block;

/// The plain twin: one result, from the definition.
fn plain(row: &[i8], scale: RowScale, channels: &Channels<'_>, channel: usize) -> f32 {
    let weights = &channels.weights[channel * row.len()..];
    let product = |(&value, &weight): (&i8, &i8)| (i32::from(value) - scale.zero_point) * i32::from(weight);
    let sum: i32 = row.iter().zip(weights).map(product).sum();
    let weight_scale = channels.scales[channel.min(channels.scales.len() - 1)];
    sum as f32 * scale.scale * weight_scale + channels.biases.get(channel).unwrap_or(&0.0)
}

#[test]
fn every_instruction_set_gives_the_plain_result() {
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..120 {
        let rows = if round % 2 == 0 { random.usize(1..7) } else { random.usize(1..70) };
        let depth = WORD * random.usize(1..40);
        let count = random.usize(1..50);
        let is_extreme = round % 10 == 0;
        let mut bytes = |len| Vec::from_iter((0..len).map(|_| if is_extreme { i8::MIN } else { random.i8(..) }));
        let quantized = bytes(rows * depth);
        // A file's weights need not be aligned.
        let weights = &bytes(count * depth + 1)[1..];
        let scales =
            Vec::from_iter((0..rows).map(|_| RowScale { scale: random.f32(), zero_point: random.i8(..).into() }));
        let weight_scales = Vec::from_iter((0..if round % 3 == 0 { 1 } else { count }).map(|_| random.f32()));
        let biases = Vec::from_iter((0..if round % 4 == 0 { 0 } else { count }).map(|_| random.f32()));
        let pool = Pool::new(1 + round % 3);

        for &isa in Isa::supported() {
            let Some(product) = UnpackedProduct::new(isa, rows, depth, count) else { continue };
            let sums = product.row_sums(weights, &pool).unwrap();
            let channels = Channels { weights, sums: &sums.0, scales: &weight_scales, biases: &biases };
            let mut scratch = Block::zeroed(product.scratch_bytes(&pool)).unwrap();
            scratch.fill(0xA5);
            let mut output = vec![f32::NAN; rows * count];
            product.run(&quantized, &scales, channels, &mut output, &mut scratch, &pool, Stop::never());
            for (index, &result) in output.iter().enumerate() {
                let row = index / count;
                let expected = plain(&quantized[row * depth..][..depth], scales[row], &channels, index % count);
                assert_eq!(result, expected, "{isa:?}, {rows} by {depth} by {count}, at {index}");
            }
        }
    }
}
