//! Arguments in, and back out as JSON, text and files.

use std::fs;

use hetc_abi::Scalar::{self, *};
use hetc_abi::{Field, Size, SizeOperator, Struct};
use tempfile::tempdir;

use super::*;
use crate::output::{Files, write_json, write_text};
use crate::testing::{parameter, signature};

/// An entry point whose one parameter, `x`, is also its result.
fn identity(element: Element, rank: usize) -> Signature {
    signature(vec![parameter("mut x", element, &["a", "b", "c"][..rank])], &[])
}

fn of(scalar: Scalar, rank: usize) -> Signature {
    identity(Element::Scalar(scalar), rank)
}

fn record(fields: &[(&str, Element, &[u64])]) -> Element {
    let field = |(name, element, shape): &(&str, Element, &[u64])| Field {
        name: name.to_string(),
        element: element.clone(),
        shape: shape.to_vec(),
    };
    Element::Struct(Struct { name: "S".into(), fields: fields.iter().map(field).collect() })
}

fn pair() -> Element {
    record(&[("id", Element::Scalar(U8), &[]), ("w", Element::Scalar(Bf16), &[])])
}

/// The JSON of `x`, or the end of the error's text.
fn echo(signature: &Signature, value: &str) -> String {
    let mut json = Vec::new();
    match bind(signature, &[format!("x={value}")]) {
        Ok(arrays) => write_json(&mut json, signature, &arrays).unwrap(),
        Err(Failure::BadInput(message)) if message.starts_with("argument `mut x: ") => return message,
        Err(other) => panic!("{other}"),
    }
    String::from_utf8(json).unwrap().strip_prefix("{\"x\":").unwrap().strip_suffix("}\n").unwrap().into()
}

fn echo_file(signature: &Signature, name: &str, contents: impl AsRef<[u8]>) -> String {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    echo(signature, folder.path().join(name).to_str().unwrap())
}

fn npy(descr: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[track_caller]
fn assert_says(text: String, part: &str) {
    assert!(text.contains(part), "`{text}` lacks `{part}`");
}

#[test]
fn json_keeps_exact_values() {
    assert_eq!(echo(&of(U64, 1), "[18446744073709551615, 2e0]"), "[18446744073709551615,2]");
    assert_eq!(echo(&of(F32, 2), r#"[[0.1, "nan"], ["-inf", -0]]"#), r#"[[0.10000000149011612,"nan"],["-inf",-0.0]]"#);
    assert_eq!(echo(&of(F16, 0), "inf"), r#""inf""#);
    assert_eq!(echo(&identity(pair(), 0), r#"{"w": 1.5, "id": 3}"#), r#"{"id":3,"w":1.5}"#);
    assert_eq!(echo_file(&of(Bool, 1), "x.JSON", "\u{feff}[true,\r\nfalse]\r\n"), "[true,false]");
}

#[test]
fn bad_values_say_what_was_expected_and_what_came() {
    assert_says(echo(&of(U8, 1), "[0, 256]"), "`mut x: u8[a]`: u8 cannot hold 256");
    assert_says(echo(&of(U8, 1), "[[1]]"), "expected u8, got an array");
    for bare in ["[1, NaN]", "[nan]", "[-Infinity]", "[inf]", r#"["NaN"]"#] {
        assert_says(echo(&of(F32, 1), bare), r#""nan", "inf" or "-inf""#);
    }
    assert!(!echo(&of(F32, 1), "[1,]").contains("nan"));
    assert_says(echo(&of(U8, 1), "7"), "expected an array of rank 1");
    assert_says(echo(&of(U8, 2), "[[1, 2], [3]]"), "expected an array of size 2, got one of size 1");
    assert_says(echo(&of(U8, 2), "zeros:3"), "expected rank 2, got rank 1");
    assert_says(echo(&of(U8, 1), "random:-3"), "expected sizes such as");
    assert_says(echo(&of(U8, 2), "zeros:99999999999x99999999999"), "beyond the limit");
    assert_says(echo(&of(U8, 1), "data.txt"), "got `data.txt`");
    assert_says(echo(&of(U8, 1), "absent.npy"), "absent.npy: cannot read the file");
    assert_says(echo(&of(U8, 1), &"[".repeat(1 << 20)), "EOF");
    assert_says(echo(&identity(pair(), 0), r#"{"id": 3}"#), "missing field `w`");
    assert_says(echo(&identity(pair(), 0), r#"{"id": 3, "v": 1}"#), "unknown field `v`");
}

#[test]
fn sizes_are_shared_between_arguments() {
    let float = Element::Scalar(F32);
    let mut parameters = vec![parameter("a", float.clone(), &["m", "k", "2"]), parameter("b", float, &["k"])];
    parameters.push(parameter("n", Element::Scalar(I32), &[]));
    let more = Size::Binary(SizeOperator::Add, Size::Parameter("n".into()).into(), Size::Constant(1).into());
    parameters[0].sizes.push(more);
    let signature = signature(parameters, &[]);
    let refusal = |words: &[&str]| bind(&signature, words).unwrap_err().to_string();
    assert_eq!(bind(&signature, &["n=4", "a=[]", "b=[1,2,3]"]).unwrap()[0].shape, [0, 3, 2, 5]);
    assert_says(
        refusal(&["n=0", "a=zeros:1x2x2x1", "b=[1]"]),
        "expected size k = 2 (as in `a`) on axis 0, got shape [1]",
    );
    assert_says(refusal(&["n=-3", "a=[]", "b=[]"]), "expected size n + 1 = -2 on axis 3");
    assert_says(refusal(&["a=[]"]), "missing a value for `b`, `n`");
    assert_says(refusal(&["n=1", "n=1"]), "`n` is given twice");
    assert_says(refusal(&["c=1"]), "there is no parameter `c`; the entry point is `f(a: f32[m, k, 2, n + 1], ");
}

#[test]
fn random_values_fill_their_range_and_follow_the_name() {
    for scalar in Scalar::ALL {
        let draw = |name| generated::random("5000", &Element::Scalar(scalar), 1, name).unwrap().bytes;
        assert!(draw("x") == draw("x") && draw("x") != draw("y"));
        let value = |bytes| scalar.float_value(scalar.load(bytes)).unwrap_or(scalar.load(bytes) as f64);
        let bytes = draw("x");
        let largest = bytes.chunks(scalar.bytes() as usize).map(value).fold(0.0, f64::max);
        let expected = if scalar.is_float() {
            0.99..1.0
        } else if scalar == Bool {
            1.0..2.0
        } else {
            99.0..100.0
        };
        assert!(expected.contains(&largest), "{scalar:?} reaches {largest}");
    }
}

#[test]
fn npy_loads_in_any_order_and_byte_order() {
    let big: Vec<_> = (1..=12i16).flat_map(i16::to_be_bytes).collect();
    let load = |scalar, rank, file| echo_file(&of(scalar, rank), "x.npy", file);
    assert_eq!(load(U8, 3, npy("'>i2'", "True", "(2, 3, 2)", &big)), "[[[1,7],[3,9],[5,11]],[[2,8],[4,10],[6,12]]]");
    let ramp: Vec<_> = (0..100_000).flat_map(|value| f64::from(value).to_le_bytes()).collect();
    for (order, last_row) in [("False", "[99998.0,99999.0]]"), ("True", "[49999.0,99999.0]]")] {
        assert!(load(F32, 2, npy("'<f8'", order, "(50000, 2)", &ramp)).ends_with(last_row));
    }
    assert_eq!(load(F64, 0, npy("'<f2'", "False", "()", &[0, 0x3e])), "1.5");
    assert_eq!(load(F32, 2, npy("'<f8'", "True", "(2, 0)", &[])), "[[],[]]");
    assert_says(load(I32, 1, npy("'<f2'", "False", "(1,)", &[0, 0x3e])), "element 0: i32 cannot hold 1.5");
    assert_says(load(Bool, 1, npy("'|b1'", "False", "(2,)", &[1, 7])), "element 1: bool cannot hold 7");
    assert_says(load(F32, 1, npy("'<c8'", "False", "(0,)", &[])), "expected f32, got dtype '<c8'");
    assert_says(load(F32, 1, npy("'<f4'", "False", "(9999999999999,)", &big)), "cut short");
    assert_says(load(F32, 1, npy(&"[".repeat(99), "False", "(0,)", &[])), "nest beyond the limit");
    assert_says(load(F32, 1, b"1,2,3".to_vec()), "expected an .npy header");
}

#[test]
fn saved_structs_are_aligned_records_that_load_again() {
    let outer =
        record(&[("ok", Element::Scalar(Bool), &[]), ("p", pair(), &[2]), ("v", Element::Scalar(F64), &[1, 2])]);
    let (signature, folder) = (identity(outer, 1), tempdir().unwrap());
    let mut files = Files::default();
    files.add_results(folder.path(), &signature, &bind(&signature, &["x=random:3"]).unwrap()).unwrap();
    files.commit().unwrap();
    let path = folder.path().join("x.npy");
    let header =
        "[('ok', '|b1'), ('', '|V3'), ('p', [('id', '|u1'), ('', '|V3'), ('w', '<f4'), ], (2,)), ('', '|V4'), ";
    assert_says(String::from_utf8_lossy(&fs::read(&path).unwrap()).into(), header);
    assert_eq!(echo(&signature, path.to_str().unwrap()), echo(&signature, "random:3"));
    let packed = npy("[('w', '<f2'), ('id', '>i2')]", "False", "()", &[0, 0x3e, 0, 9]);
    assert_eq!(echo_file(&identity(pair(), 0), "x.npy", packed), r#"{"id":9,"w":1.5}"#);
}

#[test]
fn a_failed_write_leaves_earlier_files_whole() {
    let folder = tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    fs::write(&first, "earlier").unwrap();
    let mut files = Files::default();
    files.add(&first, |out| out.write_all(b"later")).unwrap();
    assert_says(files.add(&second, |_| Err(io::Error::other("full"))).unwrap_err().to_string(), "second: full");
    drop(files);
    assert_eq!(
        (fs::read_to_string(first).unwrap(), fs::read_dir(folder.path()).unwrap().count()),
        ("earlier".into(), 1)
    );
}

#[test]
fn csv_reads_as_people_save_it() {
    let utf16: Vec<_> = "\u{feff}a\tb\r\n1\t2\r\n3\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts =
        ["1,2\n3,4", "\u{feff}1, 2,\r\n\r\n,,\r\n\"3\",4\r\n", "Sizes, by day\n\na;b\n1;2\n3;4\n", "x1,x2\r1,2\r3,4\r"];
    for file in texts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        assert_eq!(echo_file(&of(I32, 2), "x.csv", file), "[[1,2],[3,4]]");
    }
    for title in ["2024 sales\n", "2024\na,b\n", "3rd quarter; east\n\"\",\"\"\na,b\n"] {
        assert_eq!(echo_file(&of(I32, 2), "x.csv", format!("{title}1,2\n3,4")), "[[1,2],[3,4]]");
    }
    assert_eq!(echo_file(&of(I32, 1), "x.csv", "Sizes\n\nsize\n1\n2"), "[1,2]");
    assert_eq!(echo_file(&of(I32, 1), "x.csv", "Sizes\n\"\"\nsize\n1\n2"), "[1,2]");
    let lone = identity(record(&[("id", Element::Scalar(U8), &[])]), 1);
    for text in ["2024 sales\nid\n7\n", "ID,note\n7,a;b\n", "note,id\n\"1;2;3\",7\n"] {
        assert_eq!(echo_file(&lone, "x.csv", text), r#"[{"id":7}]"#);
    }
    assert_eq!(["1\n2\n", "1,2", "v;\n1;\n2;\n"].map(|text| echo_file(&of(I32, 1), "x.csv", text)), ["[1,2]"; 3]);
    assert_eq!(echo_file(&identity(pair(), 1), "x.csv", "w,name,id\n0.5,Ada,7\n"), r#"[{"id":7,"w":0.5}]"#);
}

#[test]
fn csv_names_what_it_cannot_read() {
    let refusal = |text| echo_file(&of(F32, 2), "x.csv", text);
    assert_says(refusal("1,2\r\n\r\n3"), "line 3: expected 2 columns, got 1");
    assert_says(refusal("1,5;2,5\n"), "line 1, column 1: expected f32, got `1,5`; write decimals with a point");
    assert_says(refusal("N/A\n1\n"), "line 1, column 1: expected f32, got `N/A`");
    assert_says(refusal("v\noops\n1\n"), "line 2: `oops` may be a header or a bad value");
    assert_says(refusal("x,y\n#DIV/0!,#NAME?\n1,2\n"), "line 2, column 1: expected f32, got `#DIV/0!`");
    assert_says(refusal("x,y\n-,?\n1,2\n"), "line 2, column 1: expected f32, got `-`");
    assert_says(echo_file(&of(F32, 1), "x.csv", "value\n1,500\n"), "the comma may lie within a number");
    assert_says(refusal("a,b\n1,\n2,\n"), "line 2: expected 2 columns, got 1");
    for text in ["v\n\"\"\n1\n", "1\r\n\"\"\r\n2\r\n", "1,2\r\"\",\"\"\r3,4"] {
        assert_says(refusal(text), "line 2: a row of `\"\"` may be blank or stand for missing values");
    }
    assert_says(refusal("12 kg\n1\n"), "line 1: `12 kg` may be a title, a header or bad values");
    assert_says(refusal("a,b\n3 kg\n1,2\n"), "line 2, column 1: expected f32, got `3 kg`");
    assert_says(refusal("a,b\nn.d.,n.d.\n1,2\n"), "line 2: `n.d.,n.d.` may be a header or a bad value");
    assert_says(refusal(""), "no row of values");
    assert_says(refusal("$5\n1\n"), "got `$5`");
    assert_says(refusal(",a\n0,7\n"), "it may be an index");
    assert_says(echo_file(&of(F32, 1), "x.csv", "1,2\n3,4"), "expected rank 1, got a table with shape [2, 2]");
}

#[test]
fn png_gives_its_samples() {
    let image = |color, depth, samples: &[u8]| {
        let mut file = Vec::new();
        let mut encoder = ::png::Encoder::new(&mut file, 2, 1);
        encoder.set_color(color);
        encoder.set_depth(depth);
        encoder.write_header().unwrap().write_image_data(samples).unwrap();
        file
    };
    let color = image(::png::ColorType::Rgb, ::png::BitDepth::Eight, &[1, 2, 3, 4, 5, 255]);
    let grey = image(::png::ColorType::Grayscale, ::png::BitDepth::Sixteen, &[1, 0, 0, 2]);
    assert_eq!(echo_file(&of(U8, 3), "x.png", &color), "[[[1,2,3],[4,5,255]]]");
    assert_eq!(echo_file(&of(F32, 2), "x.png", &grey), "[[256.0,2.0]]");
    assert_says(echo_file(&of(U8, 2), "x.png", &color), "expected rank 2, got an image");
    assert_says(echo_file(&of(U8, 3), "x.png", &color[..45]), "expected a PNG image");
}

#[test]
fn text_shows_the_type_and_the_edges() {
    let text = |signature: Signature, value: &str| {
        let mut text = Vec::new();
        write_text(&mut text, &signature, &bind(&signature, &[value]).unwrap()).unwrap();
        String::from_utf8(text).unwrap()
    };
    assert_eq!(text(of(F32, 0), "x=0.1"), "x: f32 = 0.1\n");
    assert_eq!(
        text(of(I8, 2), "x=zeros:2x99"),
        "x: i8[2, 99] =\n[[0, 0, 0, ..., 0, 0, 0],\n [0, 0, 0, ..., 0, 0, 0]]\n"
    );
    assert_eq!(text(identity(pair(), 0), "x=zeros:"), "x: S = S(id: 0, w: 0.0)\n");
}
