//! submit DEVICE ROUNDS CALLS: as submit.c.

mod saxpy {
    include!(concat!(env!("OUT_DIR"), "/saxpy.rs"));
}

use std::time::Instant;

const ELEMENTS: usize = 256;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<_> = std::env::args().collect();
    let [_, device, rounds, calls] = &words[..] else { return Err("usage: submit DEVICE ROUNDS CALLS".into()) };
    let (rounds, calls): (u32, u32) = (rounds.parse()?, calls.parse()?);

    let plan = saxpy::Plan::new(device, None)?;
    let (x, mut y) = (plan.upload(&[1.0; ELEMENTS])?, plan.zeros([ELEMENTS])?);
    for _ in 0..rounds {
        let start = Instant::now();
        for _ in 0..calls {
            plan.submit().saxpy(1.0, &x, &mut y)?;
        }
        let queued = start.elapsed();
        plan.wait()?;
        let [queued, ended] = [queued, start.elapsed()].map(|time| time.as_secs_f64() / f64::from(calls));
        println!("{queued:e} {ended:e}");
    }
    assert_eq!(y.read()?[..], [(rounds * calls) as f32; ELEMENTS]);
    Ok(())
}
