//! What the programs in `lit-tests/run` cannot reach.

use hetc_abi::{Array, Element, Failure, Scalar};
use hetc_dialects::{Attr, Kind, Module};

use super::memory::{Address, Extent, Memory, SMALL};
use super::run;

/// Gives its array one element if `n` is negative, and `n` elements otherwise.
const INLINED: &str = r#"
code.func @main ["n"] : (i64) -> !code.place<i64, 1> attributes {mutables = array<i1: false>} {
^bb0(%n: i64):
  %zero = code.constant 0 : i64
  %one = code.constant 1 : i64
  %made = code.inlined -> (!code.place<i64, 1>) {
    %negative = code.compare "lt" %n, %zero : i64
    code.if %negative {
      %short = code.var "short"[%one] : !code.place<i64, 1>
      code.return %short : !code.place<i64, 1>
    } else {
      code.yield
    }
    %long = code.var "long"[%n] : !code.place<i64, 1>
    code.return %long : !code.place<i64, 1>
  }
  %first = code.index %made[%zero] : !code.place<i64, 1> -> !code.place<i64, 0>
  code.store %n to %first : i64
  %size = code.dim %made, 0 : !code.place<i64, 1>
  %out = code.var "out"[%size] : !code.place<i64, 1>
  code.copy %made to %out {consume} : !code.place<i64, 1>
  code.return %out : !code.place<i64, 1>
}"#;

const SIGNATURE: &str = r#"{"name": "main", "doc": "", "results": [{"element": "i64", "rank": 1}],
    "parameters": [{"name": "n", "element": "i64", "sizes": [], "mutable": false}]}"#;

fn run_inlined(scalar: Scalar, n: i64) -> Result<Vec<i64>, Failure> {
    let module = Module::parse(INLINED, "inlined.mlir").unwrap();
    module.items(Kind::CodeFunc)[0].set_attr("signature", Attr::string(SIGNATURE));
    let results = run(module, "main", vec![Array::scalar(scalar, n as u64)?])?;
    assert_eq!(results[0].element, Element::Scalar(Scalar::I64));
    Ok(results[0].bytes.chunks(8).map(|bytes| Scalar::I64.load(bytes) as i64).collect())
}

#[test]
fn a_return_leaves_only_the_inlined_body() {
    assert_eq!(run_inlined(Scalar::I64, -5), Ok(vec![-5]));
    assert_eq!(run_inlined(Scalar::I64, 100), Ok([vec![100], vec![0; 99]].concat()));
}

#[test]
fn an_argument_of_another_type_is_bad_input() {
    assert_eq!(run_inlined(Scalar::U8, 1).unwrap_err().exit_status(), 2);
}

#[test]
fn lazy_clones_behave_as_copies() {
    let mut random = fastrand::Rng::with_seed(31);
    let mut memory = Memory::default();
    let storages = [(); 4].map(|()| memory.add_storage());
    let mut model: [Vec<u8>; 4] = Default::default();
    let extent = |which: usize, offset, length| Extent { start: Address { storage: storages[which], offset }, length };
    for _ in 0..5000 {
        let a = random.usize(..4);
        let b = (a + random.usize(1..4)) % 4;
        let (size, common) = (model[a].len(), model[a].len().min(model[b].len()));
        let offset = if random.bool() { 0 } else { random.usize(..=size / 2) };
        match random.u8(..8) {
            _ if size == 0 => {
                memory.set_to_zeros(storages[a], 3 * SMALL).unwrap();
                model[a] = vec![0; 3 * SMALL];
            }
            0 => {
                memory.release(storages[a]).unwrap();
                model[a].clear();
            }
            1 | 2 => {
                memory.set_to_clone(storages[b], extent(a, offset, size - offset)).unwrap();
                model[b] = model[a][offset..].to_vec();
            }
            3 if common > 0 => {
                memory.copy(extent(a, size - common, common), Address::start(storages[b])).unwrap();
                let source = model[a][size - common..].to_vec();
                model[b][..common].copy_from_slice(&source);
            }
            4 if common > 0 => {
                memory.swap(extent(a, 0, common), extent(b, 0, common)).unwrap();
                let [first, second] = model.get_disjoint_mut([a, b]).unwrap();
                first[..common].swap_with_slice(&mut second[..common]);
            }
            _ => {
                let (at, byte) = (random.usize(..size), random.u8(..));
                memory.store(extent(a, at, 1), byte.into()).unwrap();
                model[a][at] = byte;
            }
        }
        for (which, bytes) in model.iter().enumerate() {
            assert!((0..).zip(bytes).all(|(at, &byte)| memory.load(extent(which, at, 1)) == u64::from(byte)));
        }
    }
}
