#[path = "out/planned.rs"]
mod planned;

#[cfg(not(borrows))]
fn main() -> planned::Result<()> {
    let (plan, x, mut y) = (planned::Plan::new("cpu", None)?, [1.0f32], [1.0f32]);
    // CHECK-DAG: misuse.rs:[[@LINE+1]]:{{.*}} error
    planned::saxpy(1.0, &[1.0f64], &mut y)?;
    // CHECK-DAG: misuse.rs:[[@LINE+1]]:{{.*}} error
    planned::saxpy(1.0, &x, &y)?;
    // CHECK-DAG: misuse.rs:[[@LINE+1]]:{{.*}} error
    planned::saxpy(1.0, &plan.zeros::<f32, 2>([1, 1])?, &mut y)?;
    // CHECK-DAG: misuse.rs:[[@LINE+1]]:{{.*}} error
    plan.submit().saxpy(1.0, &x, &mut y)?;
    Ok(())
}

#[cfg(borrows)]
fn main() -> planned::Result<()> {
    let mut y = [1.0];
    // BORROWS: misuse.rs:[[@LINE+1]]:{{.*}} cannot borrow
    planned::saxpy(1.0, &y, &mut y)
}
