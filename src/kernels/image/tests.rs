use super::*;

/// The plain twin: one channel of one pixel, from the definition.
fn plain(job: &Job<'_>, x: usize, y: usize, mix: &Mix) -> f64 {
    let weights = |span: &Span, index: usize| -> Vec<(usize, f64)> {
        let step = (span.window.end - span.window.start) / span.count as f64;
        let radius = if job.antialias { step.max(1.0) } else { 1.0 };
        let center = span.window.start + (index as f64 + 0.5) * step - 0.5;
        let center = center.clamp(span.bounds.start as f64, (span.bounds.end - 1) as f64);
        span.bounds.clone().map(|pixel| (pixel, (1.0 - (pixel as f64 - center).abs() / radius).max(0.0))).collect()
    };
    let mut level = 0.0;
    let mut total = 0.0;
    for (row, down) in weights(&job.rows, y) {
        for (column, across) in weights(&job.columns, x) {
            let channels = job.planes.iter().flat_map(|plane| {
                let side = if plane.halved { 2 } else { 1 };
                &plane.data[row / side * plane.row_stride + column / side * plane.pixel_stride..][..plane.channels]
            });
            level += down * across * channels.zip(mix.weights).map(|(&v, w)| v as f64 * w as f64).sum::<f64>();
            total += down * across;
        }
    }
    (level / total + mix.offset as f64).clamp(0.0, 255.0) * mix.scale as f64 + mix.bias as f64
}

/// The bytes of each plane of a picture in some format, and how they are laid out.
fn random_planes(random: &mut fastrand::Rng, width: usize, height: usize) -> Vec<(Vec<u8>, Plane<'static>)> {
    let layouts: [&[(usize, bool)]; 4] =
        [&[(1, false)], &[(3, false)], &[(1, false), (2, true)], &[(1, false), (1, true), (1, true)]];
    let mut stores = Vec::new();
    for &(channels, halved) in layouts[random.usize(..4)] {
        let side = if halved { 2 } else { 1 };
        let pixel_stride = channels + random.usize(..2);
        let row = (width.div_ceil(side) - 1) * pixel_stride + channels;
        let row_stride = row + random.usize(..5);
        // Not a byte to spare, so that reading past the last pixel fails.
        let data: Vec<u8> = (0..(height.div_ceil(side) - 1) * row_stride + row).map(|_| random.u8(..)).collect();
        stores.push((data, Plane { data: &[], row_stride, pixel_stride, halved, channels }));
    }
    stores
}

fn random_mixes(random: &mut fastrand::Rng) -> Vec<Mix> {
    let channels = if random.bool() { 1 } else { 3 };
    let mix = |_| Mix {
        weights: std::array::from_fn(|_| random.f32() * 1.5 - 0.5),
        offset: random.f32() * 20.0,
        scale: random.f32() * 1.2,
        bias: -random.f32() * 150.0,
    };
    (0..channels).map(mix).collect()
}

/// The plain twin of [`warp`].
fn plain_warp(job: &WarpJob<'_>, x: usize, y: usize, channel: usize) -> f64 {
    let mix = &job.mixes[channel];
    let mut level = 0.0;
    let mut inside = 0.0;
    let count = job.samples * job.samples;
    for sample in 0..count {
        let [x, y] = [(x, sample % job.samples), (y, sample / job.samples)]
            .map(|(pixel, sample)| pixel as f64 + (sample as f64 + 0.5) / job.samples as f64 - 0.5);
        let at = [0, 1].map(|axis| job.origin[axis] as f64 + x * job.along[axis] as f64 + y * job.down[axis] as f64);
        for pixel in [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]] {
            let pixel = [0, 1].map(|axis| at[axis].floor() + pixel[axis]);
            let weight = (1.0 - (pixel[0] - at[0]).abs()) * (1.0 - (pixel[1] - at[1]).abs()) / count as f64;
            let held =
                [0, 1].map(|axis| (pixel[axis] as usize).clamp(job.bounds[axis].start, job.bounds[axis].end - 1));
            let channels = job.planes.iter().flat_map(|plane| {
                let [column, row] = held.map(|at| if plane.halved { at / 2 } else { at });
                &plane.data[row * plane.row_stride + column * plane.pixel_stride..][..plane.channels]
            });
            level += weight * channels.zip(mix.weights).map(|(&v, w)| v as f64 * w as f64).sum::<f64>();
            inside += if held.map(|at| at as f64) == pixel { weight } else { 0.0 };
        }
    }
    let level = (level + mix.offset as f64).clamp(0.0, 255.0);
    let level = job.pad.map_or(level, |pad| level * inside + pad[channel] as f64 * (1.0 - inside));
    level * mix.scale as f64 + mix.bias as f64
}

#[test]
fn a_warp_gives_the_plain_result_and_the_same_bits_on_every_instruction_set() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut scratch = WarpScratch::default();
    for _ in 0..100 {
        let source = [random.usize(1..30), random.usize(1..30)];
        let stores = random_planes(&mut random, source[0], source[1]);
        let planes: Vec<Plane<'_>> = stores.iter().map(|(data, plane)| Plane { data, ..*plane }).collect();
        let mixes = random_mixes(&mut random);
        let size @ [width, height] = [random.usize(1..20), random.usize(1..6)];
        let channels = mixes.len();
        let job = WarpJob {
            planes: &planes,
            bounds: source.map(|len| random.usize(..len.div_ceil(3))..len - random.usize(..len.div_ceil(3))),
            origin: source.map(|len| random.f32() * (len + 4) as f32 - 2.0),
            along: [(); 2].map(|()| random.f32() * 3.0 - 1.5),
            down: [(); 2].map(|()| random.f32() * 3.0 - 1.5),
            size,
            samples: random.usize(1..3),
            rounds: false,
            mixes: &mixes,
            pad: random.bool().then_some([3.0, 20.0, 100.0]),
            placement: Placement { origin: 0, column_step: 1, row_step: width as isize, channel_step: width * height },
        };
        let mut first = None;
        for &isa in Isa::supported() {
            let mut floats = vec![f32::NAN; width * height * channels];
            let mut bytes = vec![0; floats.len()];
            warp(isa, &job, &mut scratch, Output::Floats(&mut floats)).unwrap();
            warp(isa, &job, &mut scratch, Output::Bytes(&mut bytes, [-128.0, 127.0])).unwrap();
            for (at, (&float, &byte)) in floats.iter().zip(&bytes).enumerate() {
                let wanted = plain_warp(&job, at % width, at / width % height, at / width / height);
                assert!((float as f64 - wanted).abs() < 5e-3, "{float} for {wanted}");
                assert_eq!(byte as i8, float.round_ties_even() as i8);
            }
            assert_eq!(first.get_or_insert(floats.clone()), &floats);
        }
    }
}

#[test]
fn every_instruction_set_gives_the_plain_result_and_the_same_bits() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut scratch = Scratch::default();
    for _ in 0..200 {
        let width = random.usize(1..40);
        let height = random.usize(1..12);
        let stores = random_planes(&mut random, width, height);
        let planes: Vec<Plane<'_>> = stores.iter().map(|(data, plane)| Plane { data, ..*plane }).collect();
        let mut span = |len: usize| {
            let start = random.usize(..len);
            let end = random.usize(start + 1..=len);
            let margin = random.f64() * 0.4 * (end - start) as f64;
            Span { bounds: start..end, window: start as f64 + margin..end as f64 - margin, count: random.usize(1..20) }
        };
        let columns = span(width);
        let rows = span(height);
        let mixes = random_mixes(&mut random);
        let w = columns.count;
        let h = rows.count;
        let c = mixes.len();
        let placement = if random.bool() {
            Placement { origin: 0, column_step: c as isize, row_step: (w * c) as isize, channel_step: 1 }
        } else {
            Placement { origin: h - 1, column_step: h as isize, row_step: -1, channel_step: w * h }
        };
        let job = Job { planes: &planes, columns, rows, antialias: random.bool(), mixes: &mixes, placement };

        let mut first = None;
        for &isa in Isa::supported() {
            let mut floats = vec![f32::NAN; w * h * c];
            let mut bytes = vec![0; w * h * c];
            convert(isa, &job, &mut scratch, Output::Floats(&mut floats)).unwrap();
            convert(isa, &job, &mut scratch, Output::Bytes(&mut bytes, [-128.0, 127.0])).unwrap();
            for (x, y, channel) in (0..w * h * c).map(|index| (index % w, index / w % h, index / w / h)) {
                let at = (placement.origin + channel * placement.channel_step)
                    .wrapping_add_signed(x as isize * placement.column_step + y as isize * placement.row_step);
                let wanted = plain(&job, x, y, &mixes[channel]);
                assert!((floats[at] as f64 - wanted).abs() < 1e-3, "{} for {wanted}", floats[at]);
                assert_eq!(bytes[at] as i8, floats[at].round_ties_even() as i8);
            }
            assert_eq!(first.get_or_insert(floats.clone()), &floats);
        }
    }
}

#[test]
fn a_rounded_resize_is_within_a_level_of_the_plain_one_and_the_same_on_every_instruction_set() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut scratch = RoundedScratch::default();
    for _ in 0..200 {
        let [width, height] = [random.usize(1..30), random.usize(1..30)];
        let (data, plane) = random_planes(&mut random, width, height).swap_remove(0);
        let planes = [Plane { data: &data, ..plane }];
        let library = if random.bool() { Library::OpenCv } else { Library::Pillow };
        let [columns, rows] = [width, height].map(|len| {
            let bounds = random.usize(..len.div_ceil(3))..len;
            Span { window: bounds.start as f64..len as f64, bounds, count: random.usize(1..20) }
        });
        let byte = random.usize(..plane.channels);
        let mix = Mix { weights: std::array::from_fn(|at| f32::from(at == byte)), offset: 0.0, scale: 1.0, bias: 0.0 };
        let (w, h) = (columns.count, rows.count);
        let placement = Placement { origin: 0, column_step: 1, row_step: w as isize, channel_step: 1 };
        let job = RoundedJob {
            data: &data,
            columns: StridedSpan { span: columns.clone(), first: 0, stride: plane.pixel_stride as isize },
            rows: StridedSpan { span: rows.clone(), first: 0, stride: plane.row_stride as isize },
            library,
            tables: &[LevelTable { byte, values: std::array::from_fn(|level| level as f32) }],
            placement,
        };
        // The same picture, stored on its side.
        let pixel = |at: usize| data[at % height * plane.row_stride + at / height * plane.pixel_stride + byte];
        let turned_data = Vec::from_iter((0..width * height).map(pixel));
        let turned = RoundedJob {
            data: &turned_data,
            columns: StridedSpan { span: columns.clone(), first: 0, stride: height as isize },
            rows: StridedSpan { span: rows.clone(), first: 0, stride: 1 },
            tables: &[LevelTable { byte: 0, ..job.tables[0] }],
            ..job
        };
        let twin = Job { planes: &planes, columns, rows, antialias: library == Library::Pillow, mixes: &[], placement };
        let mut first = None;
        for (&isa, job) in Isa::supported().iter().flat_map(|isa| [(isa, &job), (isa, &turned)]) {
            let mut levels = vec![f32::NAN; w * h];
            resize_rounded(isa, job, &mut scratch, Output::Floats(&mut levels)).unwrap();
            for (at, &level) in levels.iter().enumerate() {
                let wanted = plain(&twin, at % w, at / w, &mix);
                assert!((f64::from(level) - wanted).abs() <= 1.0, "{level} for {wanted} as in {library:?}");
            }
            assert_eq!(first.get_or_insert(levels.clone()), &levels);
        }
    }
}
