#[path = "out/awkward.rs"]
mod awkward;
mod planned {
    include!("out/planned.rs");
}

use std::thread;

use planned::{Array, DeviceArray, Error, F16, Plan, Point, Result, Segment};

const X: [f32; 3] = [1.0, 2.0, 3.0];

fn main() -> Result<()> {
    awkward_names().unwrap();
    arrays()?;
    structs_and_scalars()?;
    stray_bools();
    named_results()?;
    for device in ["cpu", "opencl"] {
        let plan = Plan::new(device, None)?;
        assert!(plan.device()?.starts_with(device));
        threads(&plan)?;
        results(&plan)?;
        failures(&plan)?;
        resident_arrays(&plan)?;
    }
    lifetimes()
}

#[track_caller]
fn refused<T>(outcome: Result<T>, text: &str) {
    let error = outcome.err();
    assert!(matches!(&error, Some(Error::BadInput(message)) if message.contains(text)), "{error:?}");
}

fn awkward_names() -> awkward::Result<()> {
    let record = awkward::Box_ { usize: awkward::Plan_ { type_: 1, gru00f6u00dfe: 10, ..Default::default() } };
    assert_eq!(awkward::wait_(&record, 100, &[1000], 10000, 100000)?, 111111);
    assert_eq!(awkward::u548c(2, 3)?, 5);
    assert_eq!(awkward::Ok_(&[awkward::Option::default(); 7])?.len(), 7);
    awkward::open()
}

fn arrays() -> Result<()> {
    let mut y = vec![10.0, 20.0, 30.0];
    planned::saxpy(2.0, &X, &mut y)?;
    planned::saxpy(1.0, &X[..2], &mut y[1..])?;
    assert_eq!(y, [12.0, 25.0, 38.0]);
    let mut boxed: Box<[f32]> = X.into();
    planned::saxpy(-1.0, &y.as_slice(), &mut boxed)?;
    assert_eq!(boxed[..], [-11.0, -23.0, -35.0]);

    let (t, count) = planned::transpose(&[[1, 2, 3], [4, 5, -6]])?;
    assert_eq!((&t, count), (&Array::new(vec![1, 4, 2, 5, 3, -6], [3, 2])?, 6));
    assert_eq!(Vec::from(planned::transpose(&t)?.0), [1, 2, 3, 4, 5, -6]);
    assert_eq!(planned::transpose((&t, [1, 6]))?.0.shape(), [6, 1]);
    assert_eq!(planned::transpose((&[], [0, 3]))?.0.shape(), [3, 0]);

    refused(planned::transpose((&t, [4, 2])), "`a`");
    refused(planned::transpose((&t, [(1 << 63) + 3, 2])), "`a`");
    refused(planned::transpose((&[], [usize::MAX, 0])), "`a`");
    refused(planned::saxpy(1.0, &X[1..], &mut y), "`y`");
    refused(Array::new(y, [2, 2]), "[2, 2]");
    Ok(())
}

fn structs_and_scalars() -> Result<()> {
    let segment = Segment { ends: [Point::default(), Point { tag: 2, at: [2.5, 3.5] }], open: true };
    let mut calls = 41;
    assert_eq!((planned::last_end(&segment, -2, &mut calls)?, calls), (Point { tag: 2, at: [0.5, 3.5] }, 42));
    assert_eq!(planned::halve(F16(0x4000), true)?, (F16(0x3c00), false));
    let mut segments = [segment, Segment::default()];
    assert_eq!(planned::flip(&mut segments)?[..], [true, false]);
    assert_eq!(segments, [Segment { open: false, ..segment }, Segment { open: true, ..Segment::default() }]);
    // The struct is larger than this thread's stack.
    assert_eq!(thread::spawn(|| planned::table(7)).join().unwrap()?.cells[1023][1023], 7);
    Ok(())
}

fn named_results() -> Result<()> {
    let rows = Plan::default_plan()?.submit().one_row(&[7, 8, 9])?.results;
    let planned::LengthsResults { each, total } = planned::lengths(&rows.starts, &rows.values, 100)?;
    assert_eq!((&each[..], total), (&[3][..], 103));
    refused(planned::lengths((&[0], [2]), &[7], 0), "`rows.starts`");
    Ok(())
}

/// No program leaves such bytes for certain, so this makes them by hand.
fn stray_bools() {
    let mut bytes = [7u8; 6];
    unsafe { <awkward::Option as awkward::Element>::repair(bytes.as_mut_ptr().cast()) };
    assert_eq!(bytes, [1; 6]);
}

fn resident_arrays(plan: &Plan) -> Result<()> {
    let (x, mut y, mut host) = (plan.upload(&X)?, plan.zeros([3])?, [10.0, 20.0, 30.0]);
    plan.warm_up().saxpy(5.0, &x, &y)?;
    plan.saxpy(1.0, &x, &mut y)?;
    plan.submit().saxpy(2.0, &x, &mut y)?;
    let call = plan.submit().saxpy(1.0, &host, &mut y)?;
    host[0] = 100.0;
    call.wait()?;
    assert!(call.is_done()? && y.read()?[..] == [13.0, 26.0, 39.0]);

    plan.saxpy(1.0, &y, &mut host)?;
    assert_eq!(host, [113.0, 46.0, 69.0]);
    y.write(&X)?;
    plan.keep_fastest(&["cpu", "opencl"]).saxpy(1.0, &x, &y)?;
    plan.move_to("cpu")?;
    plan.limit_memory(Some(1 << 26))?;
    y.read_into(&mut host)?;
    assert_eq!(host, X);
    Ok(())
}

fn results(plan: &Plan) -> Result<()> {
    let (t, count) = plan.on_device().transpose(&vec![[1, 2, 3], [4, 5, -6]])?;
    assert_eq!((t.shape()?, count), ([3, 2], 6));
    let (back, count) = plan.submit().transpose(&t)?.results;
    t.close();
    assert_eq!(count.value()?, 6);
    assert_eq!(back.read()?, Array::new(vec![1, 2, 3, 4, 5, -6], [2, 3])?);

    let mut segments = plan.zeros::<Segment, 1>([2])?;
    assert_eq!(plan.submit().flip(&mut segments)?.results.read()?[..], [false; 2]);
    assert!(segments.read()?.iter().all(|segment| segment.open));
    Ok(())
}

fn failures(plan: &Plan) -> Result<()> {
    let mut x = plan.upload(&X)?;
    let call = plan.submit().gather(&x, &[0, 3])?;
    let error = call.wait().unwrap_err();
    assert!(matches!(&error, Error::RunTime(message) if message.contains("planned.het:26:")), "{error:?}");
    assert_eq!((call.results.read(), plan.gather(&x, &[0, 3])), (Err(error.clone()), Err(error)));

    refused(planned::gather(&x, &[0]), "`x`");
    refused(x.write(&[1.0]), "");
    refused(x.read_into(&mut [0.0; 4]), "");
    refused(plan.upload(&x), "host");
    refused(plan.upload((&X, [4])), "[4]");
    refused(plan.zeros::<f32, 1>([usize::MAX]), "");
    refused(plan.zeros::<f32, 9>([1; 9]), "");
    refused(plan.move_to("cpu\0"), "NUL");
    refused(plan.limit_memory(Some(0)), "0 bytes");
    assert!(matches!(plan.move_to("cuda:99"), Err(Error::Device(_))));
    assert_eq!(x.read()?[..], X);
    Ok(())
}

fn threads(plan: &Plan) -> Result<()> {
    let x = plan.upload(&X)?;
    let add_repeatedly = || -> Result<DeviceArray<f32, 1>> {
        let mut total = plan.zeros([3])?;
        (0..50).try_for_each(|_| plan.submit().saxpy(1.0, &x, &mut total).map(drop))?;
        Ok(total)
    };
    plan.time_kernels(true)?;
    for total in thread::scope(|scope| [(); 4].map(|()| scope.spawn(add_repeatedly)).map(|it| it.join().unwrap())) {
        assert_eq!(total?.read()?[..], [50.0, 100.0, 150.0]);
    }
    plan.wait()?;
    assert!(plan.take_profile()?.contains("\"kernel_launches\""));
    Ok(())
}

fn lifetimes() -> Result<()> {
    let outliving = Plan::new("cpu", None)?.upload(&X)?;
    assert_eq!(outliving.read()?[..], X);

    let plan = Plan::new("cpu", None)?;
    let (same, x) = (plan.clone(), plan.upload(&X)?);
    let picked = plan.gather(&x, &[2])?;
    plan.submit().gather(&x, &[3])?;
    assert!(matches!(plan.close(), Err(Error::RunTime(_))));
    refused(x.read(), "");
    refused(same.gather(&X, &[0]), "");
    assert_eq!(picked[..], [3.0]);

    Plan::default_plan()?.clone().close()?;
    assert_eq!(planned::gather(&X, &[1])?[..], [2.0]);
    Ok(())
}
