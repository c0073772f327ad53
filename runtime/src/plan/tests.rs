use hetc_abi::Array;
use hetc_abi::call::Call;

use super::*;
use crate::testing::entries::{WORD, array, call, on_mock, rotate, stepper, two_arrays, words};
use crate::testing::{parameter, program, signature};

fn on_gpu(program: &Program) -> Plan {
    Plan::with(program, Setting { devices: "mock".into(), memory_limit: None, device: Some(on_mock(program).0) })
}

fn both(program: &Program) -> [Plan; 2] {
    [Plan::open(program, "cpu", None).unwrap(), on_gpu(program)]
}

fn upload(plan: &Plan, values: &[u64]) -> DeviceArray {
    plan.array(&WORD, &[values.len() as u64], Some(&array(values).bytes)).unwrap()
}

fn step(array: &DeviceArray, steps: u64) -> Vec<Input<'static>> {
    vec![Input::array(array), Input::scalar(steps)]
}

fn contents(value: Value) -> Array {
    match value {
        Value::Host(array) => array,
        Value::Kept(array) => array.to_host().unwrap(),
    }
}

fn refusal<T>(outcome: Result<T, Failure>) -> String {
    outcome.err().unwrap().to_string()
}

#[test]
fn an_array_goes_up_once_and_comes_down_when_it_is_read() {
    let plan = on_gpu(&stepper());
    let numbers = upload(&plan, &[1; 1000]);
    plan.warm_up(0, step(&numbers, 7)).unwrap();
    plan.take_profile().unwrap();
    (0..10).for_each(|_| drop(plan.submit(0, step(&numbers, 2)).unwrap()));
    let profile = plan.take_profile().unwrap();
    assert_eq!((profile.kernel_launches, profile.bytes_to_device, profile.bytes_to_host), (40, 8000, 10 * 16));
    for expected_bytes in [8000 - 8, 0] {
        assert_eq!(numbers.to_host().unwrap(), array(&[21; 1000]));
        assert_eq!(plan.take_profile().unwrap().bytes_to_host, expected_bytes);
    }
}

#[test]
fn a_failure_spoils_what_its_call_wrote_and_is_reported_once() {
    let plan = on_gpu(&stepper());
    let (bad, good) = (upload(&plan, &[100]), upload(&plan, &[1]));
    let (results, call) = plan.submit(0, step(&bad, 5)).unwrap();
    let (_, other) = plan.submit(0, step(&good, 5)).unwrap();
    let message = "test.het:2:5: too large: 101";
    assert_eq!([refusal(call.wait()), refusal(bad.to_host()), refusal(results[0].shape())], [message; 3]);
    assert_eq!((other.wait(), plan.wait(), call.is_done()), (Ok(()), Ok(()), true));
    plan.submit(0, step(&bad, 0)).unwrap();
    assert_eq!((refusal(plan.wait()), plan.wait()), (message.into(), Ok(())));
    bad.write(&array(&[3]).bytes).unwrap();
    assert_eq!(word_of(plan.call(0, step(&bad, 1), true).unwrap()), 4);
}

#[test]
fn a_failed_result_cannot_be_written_into_an_array_without_room() {
    let plan = on_gpu(&stepper());
    let (results, _) = plan.submit(0, step(&upload(&plan, &[100]), 5)).unwrap();
    for bytes in [&[][..], &[0; 8]] {
        assert_eq!(refusal(results[0].write(bytes)), "test.het:2:5: too large: 101");
    }
}

/// `f(gate: u64)` returns once the word at that address is set.
fn gated() -> Program {
    unsafe extern "C" fn entry(call: *mut Call, arguments: *const u64, _: *mut u64) {
        let [gate] = words(arguments);
        while unsafe { &*(gate as *const AtomicU64) }.load(Relaxed) == 0 {
            std::thread::yield_now();
        }
        call!(call.check_status());
    }
    program(signature(vec![parameter("gate", WORD, &[])], &[]), entry)
}

fn submit_behind(plan: &Plan, gate: &AtomicU64) -> Submitted {
    plan.submit(0, vec![Input::scalar(gate.as_ptr() as u64)]).unwrap().1
}

#[test]
fn a_call_ends_while_a_later_one_of_its_batch_runs() {
    for plan in both(&gated()) {
        let gates = [0, 1, 0].map(AtomicU64::new);
        let [_, short, long] = gates.each_ref().map(|gate| submit_behind(&plan, gate));
        assert!(!short.is_done());
        gates[0].store(1, Relaxed);
        assert_eq!((short.wait(), long.is_done()), (Ok(()), false));
        gates[2].store(1, Relaxed);
        plan.close();
    }
}

#[test]
fn a_caller_that_has_copied_much_waits_for_earlier_calls() {
    let (plan, gate) = (Plan::open(&gated(), "cpu", None).unwrap(), AtomicU64::new(0));
    let first = submit_behind(&plan, &gate);
    plan.0.queue.make_room(queue::ROUND_BYTES);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            gate.store(1, Relaxed);
        });
        plan.0.queue.make_room(queue::ROUND_BYTES);
        assert!(first.is_done());
    });
}

fn word_of(mut values: Vec<Value>) -> u64 {
    crate::layout::word(&contents(values.remove(0)).bytes)
}

#[test]
fn swaps_between_resident_host_and_misaligned_memory_end_in_the_right_places() {
    for (plan, keeps_results) in both(&program(two_arrays("mut a"), rotate)).into_iter().zip([false, true]) {
        for offset in [0, 1] {
            let (resident, mut memory) = (upload(&plan, &[1, 2]), array(&[0; 3]).bytes);
            let host = &mut memory[offset..][..16];
            host.copy_from_slice(&array(&[10, 20]).bytes);
            let inputs = vec![Input::array(&resident), Input::host_mut(host, &[2])];
            assert_eq!(contents(plan.call(0, inputs, keeps_results).unwrap().remove(0)), array(&[1, 2]));
            assert_eq!(*host, [0; 16]);
            host.fill(9);
            assert_eq!(resident.to_host().unwrap(), array(&[11, 21]));
        }
    }
}

#[test]
fn misfits_are_refused_by_name() {
    let [plan, other] = both(&program(two_arrays("mut a"), rotate));
    let (fitting, foreign) = (upload(&plan, &[1]), upload(&other, &[1]));
    let (matrix, mut bytes) = (plan.array(&WORD, &[1, 1], None).unwrap(), [0; 8]);
    let with = |input| refusal(plan.submit(0, vec![Input::array(&fitting), input]));
    assert_eq!(with(Input::array(&fitting)), "argument `b`: it overlaps `a`, and both are `mut`");
    assert_eq!(with(Input::array(&foreign)), "argument `b`: it is on another plan");
    assert_eq!(with(Input::array(&matrix)), "argument `b`: expected u64 of rank 1, got u64 of rank 2");
    assert_eq!(with(Input::host(&[0; 8], &[2])), "argument `b`: expected u64 of rank 1, got [2] in 8 bytes");
    assert_eq!(with(Input::host(&[0; 8], &[1])), "argument `b`: it is `mut`, and the array is read-only");
    assert!(with(Input::host_mut(&mut bytes, &[1])).contains("a submitted call needs it on the plan"));
    assert_eq!(refusal(fitting.write(&[0; 9])), "the array has 8 bytes, and 9 were given");
}

#[test]
fn arrays_follow_a_plan_to_another_device() {
    let plan = on_gpu(&stepper());
    let (numbers, blank) = (upload(&plan, &[1, 2]), plan.array(&WORD, &[2], None).unwrap());
    plan.submit(0, step(&numbers, 3)).unwrap();
    assert!(plan.move_to("cuda:999").is_err() && plan.device().unwrap() == "cuda:0");
    plan.move_to("cpu").unwrap();
    assert_eq!([numbers.to_host().unwrap(), blank.to_host().unwrap()], [array(&[4, 5]), array(&[0, 0])]);
}

#[test]
fn lent_memory_stays_where_it_is_and_outlives_its_plan() {
    for plan in both(&program(two_arrays("mut a"), rotate)) {
        let [a, b] = [[1, 2], [10, 20]].map(|values| upload(&plan, &values));
        let loan = a.lend().unwrap();
        unsafe { *(loan.address as *mut u64) = 5 };
        let (old, _) = plan.submit(0, vec![Input::array(&a), Input::array(&b)]).unwrap();
        assert_eq!((old[0].to_host().unwrap(), words(loan.address as *const u64)), (array(&[5, 2]), [11, 21]));
        assert_eq!(plan.move_to("cpu").is_err(), loan.ordinal.is_some());
        drop(b.lend().unwrap());
        assert_eq!(b.to_host().unwrap(), array(&[0, 0]));
        drop(a);
        plan.close();
        assert_eq!(words(loan.address as *const u64), [11, 21]);
    }
}

#[test]
fn foreign_memory_is_used_in_place_at_any_alignment() {
    let plan = on_gpu(&stepper());
    let owner = upload(&plan, &[1, 2, 3]).lend().unwrap();
    for offset in [0, 8] {
        let view = unsafe { plan.borrow_cuda(&WORD, &[2], (0, owner.address + offset), true) }.unwrap();
        plan.call(0, step(&view, 10), false).unwrap();
    }
    assert_eq!(words(owner.address as *const u64), [11, 22, 13]);
    let elsewhere = unsafe { plan.borrow_cuda(&WORD, &[2], (1, owner.address), true) };
    assert_eq!(refusal(elsewhere), "it is on `cuda:1`, and the plan is on `cuda:0`");
}

#[test]
fn many_threads_share_a_plan() {
    for plan in both(&program(two_arrays("mut a"), rotate)) {
        let chain = |start| {
            let (a, mut b) = (upload(&plan, &[0]), upload(&plan, &[start]));
            for round in 0..200 {
                let inputs = || vec![Input::array(&a), Input::array(&b)];
                match round % 7 {
                    0 => drop(plan.call(0, inputs(), true).unwrap()),
                    _ => drop(plan.submit(0, inputs()).unwrap()),
                }
                b = plan.submit(0, inputs()).unwrap().0.remove(0);
            }
            assert_eq!(b.to_host().unwrap(), array(&[start + 200]));
        };
        std::thread::scope(|scope| (0..4).for_each(|start| drop(scope.spawn(move || chain(start * 1000)))));
    }
}
