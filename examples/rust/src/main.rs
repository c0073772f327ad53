//! Heats one edge of a plate, and watches its centre warm up. The plate is uploaded once.
//!
//!     cargo run --release -- [DEVICE]

mod heat {
    include!(concat!(env!("OUT_DIR"), "/heat.rs"));
}

const SIDE: usize = 33;
const STEPS_PER_CALL: i64 = 50;

fn main() -> heat::Result<()> {
    let mut start = vec![[0.0; SIDE]; SIDE];
    start[0].fill(100.0);

    let plan = heat::Plan::new(&std::env::args().nth(1).unwrap_or("auto".into()), None)?;
    let mut plate = plan.upload(&start)?;
    for round in 1..=4 {
        for _ in 0..10 {
            plan.submit().heat(&mut plate, STEPS_PER_CALL)?;
        }
        // Reading waits for the calls.
        let centre = plate.read()?[SIDE * SIDE / 2];
        println!("after {} steps the centre is at {centre:.1} degrees", round * 10 * STEPS_PER_CALL);
    }
    plan.close()
}
