//! What the kernels compute, worked out on the host.

pub const THREADS: usize = 128;
/// The constant that every result of `kernels.cu` is XORed with.
pub const MARK: u32 = 0x5eed_1234;

/// A thread's result, less the mark, from the input and the thread's index.
type Model = fn(&[u32], usize) -> u32;

pub const KERNELS: [(&str, Model); 6] = [
    ("switches", switches),
    ("calls", calls),
    ("pointers", pointers),
    ("division", division),
    ("barriers", barriers),
    ("printing", |input, thread| input[thread].wrapping_add(1)),
];

pub fn input() -> Vec<u32> {
    let scatter = |index: u64| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29) as u32;
    (1..=THREADS as u64).map(scatter).collect()
}

/// What running [`KERNELS`] in order prints, if their mark is `mark`.
pub fn transcript(mark: u32) -> String {
    let input = input();
    let mut text = String::new();
    for (name, model) in KERNELS {
        if name == "printing" {
            text += &format!("thread 3 has {}\n", input[3]);
        }
        let output: Vec<_> = (0..THREADS)
            .map(|thread| model(&input, thread) ^ mark)
            .collect();
        text += &line(name, &output);
    }
    text
}

pub fn line(kernel: &str, output: &[u32]) -> String {
    format!("{kernel}: {output:08x?}\n")
}

fn switches(input: &[u32], thread: usize) -> u32 {
    (0..4 + thread % 3).fold(input[thread], |x, _| {
        let x = [
            x.wrapping_add(12345),
            x.wrapping_mul(77),
            x.reverse_bits(),
            !x,
        ][x as usize >> 7 & 3];
        match x % 9 {
            0 => x.wrapping_add(input[1]),
            1 => x.wrapping_mul(input[2] | 1),
            2 => x ^ input[3] >> 3,
            3 => x.wrapping_sub(input[4].wrapping_mul(5)),
            4 => x.wrapping_add(input[5].count_ones()),
            5 => x << 3 | input[6] >> 29,
            6 => x ^ input[x as usize % 32],
            7 => (!x).wrapping_add(input[8]),
            _ => x,
        }
    })
}

fn square(x: u32) -> u32 {
    x.wrapping_mul(x).wrapping_add(1)
}

fn twice(x: u32) -> u32 {
    square(x).wrapping_sub(square(x >> 1))
}

fn calls(input: &[u32], thread: usize) -> u32 {
    twice(input[thread]).wrapping_add(square(input[thread].wrapping_add(7)))
}

fn pointers(input: &[u32], thread: usize) -> u32 {
    const FIBONACCI: [u32; 9] = [0, 1, 1, 2, 3, 5, 8, 13, 21];
    let x = input[thread];
    [square, twice][x as usize >> 9 & 1](x).wrapping_add(FIBONACCI[x as usize % 9])
}

fn division(input: &[u32], thread: usize) -> u32 {
    let (x, y) = (input[thread], input[thread ^ 1] | 1);
    let a = f32::from_bits((x % 0x7f00_0000) >> (thread & 8));
    let b = f32::from_bits((y % 0x7f00_0000) | 1);
    let quotient = f64::from(x) * 1e-300 / (f64::from(y) * 1e10);
    let wide = (u64::from(x) << 32 | u64::from(y)) / (u64::from(y) << 3);
    let parts = [
        (a / b).to_bits(),
        a.sqrt().to_bits(),
        quotient.to_bits() as u32,
        wide as u32,
    ];
    parts.into_iter().fold(0, u32::wrapping_add)
}

fn barriers(input: &[u32], thread: usize) -> u32 {
    let mirrored = |thread: usize| input[THREADS - 1 - thread];
    match thread % 5 {
        0 => 0,
        _ => mirrored(thread).wrapping_add(mirrored(thread ^ 5).wrapping_mul(3)),
    }
}
