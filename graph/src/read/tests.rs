use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use hetc_abi::{Element, Field, Scalar, Struct};

use super::*;
use crate::pages::u64_at;
use crate::team::Alone;

const WEIGHT: Element = Element::Scalar(Scalar::F64);

/// Each record as text, or the error without its file's name.
fn records(contents: impl AsRef<[u8]>, record: &Record) -> Result<Vec<String>, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    let mut found = Vec::new();
    let describe = |row: &[u8]| {
        let ids = (0..record.ids).map(|end| u64_at(row, end).to_string());
        let data = record.cells.iter().map(|cell| cell.get(&row[8 * record.ids..]).to_string());
        ids.chain(data).collect::<Vec<_>>().join(" ")
    };
    let outcome = Team::run(&Alone, |team| {
        let rows = read(file.path(), record, team, &Progress::new(false))?;
        found.extend(rows.blocks.iter().flat_map(|block| block.chunks(record.bytes())).map(describe));
        Ok(())
    });
    outcome.map(|()| found).map_err(|failure| failure.to_string().replace(&file.path().display().to_string(), ""))
}

fn edges(contents: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    records(contents, &Record::of_edge(Some(&WEIGHT), true, true))
}

#[test]
fn every_spelling_gives_the_same_edges() {
    let plain = "1 2 0.5\n3 1 7\n";
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(plain.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        plain,
        "\u{feff}1 2 .5\r\n\r\n  3   1 7e0",
        "1 2 0.5\r3 1 7\r",
        "# roads\r1 2 0.5\r3 1 7\r\n",
        "1.000000000000000000e+00 2.0 5.0e-01\n3.0E+00 1 7\n",
        "Edge ID   From Node   To Node  km\n7 1 2 0.5\n8 3 1 7\n",
        "Edge list: target source weight\n2 1 0.5\n1 3 7\n",
        "to from weight (km)\n2 1 0.5\n1 3 7\n",
        "# To Node  From Node  cost\n#\n# Nodes: 3 Edges: 2\n# from A to B\n2 1 0.5\n1 3 7\n",
        "source,target,key,km,timestamp\n1,2,0,0.5,9\n3,1,0,7,9\n",
        "source,target,weight,note\n1,2,0.5,a 5\" pipe\n3,1,7,\"\"\"x\"\"\"\n",
        "# Nodes: 3, Edges: 2\n# FromNodeId\tToNodeId\n1\t2\t0.5 # a, b\n% more\n3\t1\t7\n",
        "1, 2, 0.5\n3 1\t7\n",
        "source,target,weight\n1,2,0.5\n,,\n3.0,1,7,\n",
        "Roads of 2024,,\n\n\"Weight\";\"To\";\"From\"\n\"0.5\";\"2\";\"1\"\n7;1;3\n",
        ",name,src_id,dst_id,cost\n0,\"a, b\",1,2,0.5\n1,c,3,1,7\n",
        "u|v|w\n1|2|0.5\n3|1|7\n",
        "a list of all roads\n1 2 0.5\n3 1 7\n",
        "note\tfrom node\tto node\tlength\n\t1\t2\t0.5\nx y\t3\t1\t7\n",
        "#,source,target,weight\n0,1,2,0.5\n1,3,1,7\n",
        "edge #,source,target,weight\n0,1,2,0.5\n1,3,1,7\n",
        "# source, target, id, weight\n1,2,0,0.5\n3,1,1,7\n",
        "# roads\n# dst src cost\n\n2 1 0.5\n1 3 7\n",
        "# FromNodeId\tToNodeId\tRating\tTime\n1\t2\t0.5\t9\n3\t1\t7\t9\n",
        "# roads from to\n1 2 0.5\n3 1 7\n",
        "Edge list from A to B\n1 2 0.5\n3 1 7\n",
        "Roads from A to B\n1 2 0.5\n3 1 7\n",
        "Roads from A to B\nsource,target,weight\n1,2,0.5\n#3,4,5\n3,1,7\n",
        "name source target weight\nx 1 2 0.5\n# a note\ny 3 1 7\n",
        "target\tsource\tlength (km, rounded)\n2\t1\t0.5\n1\t3\t7\n",
        "source,\ttarget,\tweight\n1,\t2,\t0.5\n3,\t1,\t7\n",
        "\"km; rounded\",source,target\n0.5,1,2\n7,3,1\n",
        "Unnamed: 0,source,target,km\n0,1,2,0.5\n1,3,1,7\n",
        "tag,source,target,weight\n\"#a\",1,2,0.5\nb,3,1,7\n",
        " %%MatrixMarket MATRIX Coordinate Real General\n% c\n\n3 3 2\n1 2 0.5\n3 1 7\n",
    ];
    for contents in texts.map(Vec::from).into_iter().chain([gzip.finish().unwrap(), utf16]) {
        assert_eq!(edges(&contents).unwrap(), ["1 2 0.5", "3 1 7.0"], "{}", String::from_utf8_lossy(&contents));
    }
}

#[test]
fn what_a_file_leaves_unsaid_is_filled_in() {
    assert_eq!(edges("0 18446744073709551615\n").unwrap(), ["0 18446744073709551615 1.0"]);
    assert_eq!(edges("source,target,key\n1.2e+01,2,0\n").unwrap(), ["12 2 1.0"]);
    let symmetric = "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n";
    assert_eq!(edges(symmetric).unwrap(), ["2 1 1.0", "1 2 1.0", "2 2 1.0"]);
    for empty in ["", "# none\n", "source,target\n"] {
        assert_eq!(edges(empty), Ok(Vec::new()));
    }
}

#[test]
fn a_struct_takes_its_columns_by_name_or_in_order() {
    let field = |name: &str, scalar| Field { name: name.into(), element: Element::Scalar(scalar), shape: Vec::new() };
    let fields = vec![field("lanes", Scalar::U8), field("km", Scalar::F32)];
    let record = &Record::of_vertex(Some(&Element::Struct(Struct { name: "Town".into(), fields })));
    for contents in
        ["9 2 1.5\n", "KM,other,id,lanes\n1.5,x,9,2\n", "town,a,b\n9,2,1.5\n", "Vertex list\nid,a,b\n9,2,1.5\n"]
    {
        assert_eq!(records(contents, record).unwrap(), ["9 2 1.5"]);
    }
    assert_eq!(
        records("9 256 1\n", record).unwrap_err(),
        ":1: the `lanes` 256 of vertex 9 does not fit the app's `u8`"
    );
    assert!(records("id,km,x\n9,1,2\n", record).unwrap_err().contains("which columns hold `lanes`, `km`"));
}

#[test]
fn a_fault_names_its_line_and_cause() {
    let matrix = |rest| format!("%%MatrixMarket matrix coordinate real general\n{rest}");
    let faults = [
        ("1 2\n3 x\n".into(), ":2: expected a vertex id"),
        ("x 2\n3 4\n".into(), ":1: expected vertex ids"),
        ("ann bob\nbob cy\n".into(), ":1: expected vertex ids"),
        ("1 2\n-3 4\n".into(), ":2: expected a vertex id"),
        ("1 18446744073709551616\n".into(), ":1: expected a vertex id"),
        ("1 1.23E+11\n".into(), ":1: expected a vertex id"),
        ("1;1.000\n".into(), ":1: expected a vertex id"),
        ("1 1.25e+01\n".into(), ":1: expected a vertex id"),
        ("1 9.007199254740992000e+15\n".into(), ":1: expected a vertex id"),
        ("1 2\r\n2 3\r3 x\n".into(), ":3: expected a vertex id"),
        ("source,target,time\n1,2,3\n".into(), ":1: the header does not say which columns hold `weight`"),
        ("travel time from to\n5 1 2\n".into(), ":1: the header has more words than the 3 fields"),
        ("source,target,cost,note\n1,2,3,\"lines\n7,8,9\"\n".into(), ":2: a quote is not closed"),
        ("\"to\nnode\",from\n1,2\n".into(), ":1: a quote is not closed"),
        ("7\n".into(), ":1: expected 2 fields"),
        ("1 2 3\n1 2\n".into(), ":2: expected 3 fields"),
        ("1 2 0,5\n".into(), ":1: expected a vertex id"),
        ("1;2;0,5\n".into(), ":1: expected a number such as 1234.5, but found `0,5`"),
        ("1 2 1\n2 3 -1.5\n".into(), ":2: the weight -1.5 of the edge from 2 to 3 is negative"),
        ("1 2 nan\n".into(), ":1: the weight NaN of the edge from 1 to 2 is not a number"),
        ("id,a,b\n0,1,2\n".into(), ":1: the header does not say which columns hold vertices"),
        ("source,target,a,b\n0,1,2,3\n".into(), ":1: the header does not say which columns hold `weight`"),
        ("Unnamed: 0,a,b\n0,1,2\n".into(), ":1: the header does not say which columns hold vertices"),
        ("#,a,b\n0,1,2\n".into(), ":1: the header does not say which columns hold vertices"),
        ("time,a,b\n0,1,2\n".into(), ":1: the header does not say which columns hold vertices"),
        ("\"V1\" \"V2\"\n\"1\" 5 6\n".into(), ":1: the header does not say which columns hold vertices"),
        ("u,v,start,end,weight\n1,2,3,4,5\n".into(), ":1: `start` and `end` may be vertices or times"),
        ("tag,source,target\n#rust,1,2\n".into(), ":2: the line may be a comment or a row"),
        ("source,target\n1,2\n#N/A,3\n".into(), ":3: expected vertex ids"),
        ("#REF!,3\n1,2\n".into(), ":1: expected vertex ids"),
        ("source,target\nann,bob\n1,2\n".into(), ":2: expected a vertex id"),
        (matrix("2 2 1\n1 3 1\n"), ":3: entry 1 3 is outside"),
        (matrix("2 2 2\n1 2 1\n"), ": the file declares 2 entries, but has 1"),
        ("%%MatrixMarket matrix array real general\n".into(), ":1: a graph is a `matrix coordinate`"),
        ("# 1\n".repeat(300_000) + &"1 2\n".repeat(300_000) + "oops", ":600001: expected a vertex id"),
    ];
    for (contents, expected) in faults {
        let message = edges(contents).unwrap_err();
        assert!(message.starts_with(expected), "`{message}` does not start with `{expected}`");
    }
    assert!(edges([0x1f, 0x8b, 8, 0]).unwrap_err().starts_with("cannot read"));
}

#[test]
fn whole_numbers_are_read_as_any_others() {
    let text = "007 18446744073709551615 3\r\n9999999999999999999\t2 18446744073709551615\n4 5 6";
    let expected = ["7 18446744073709551615 3.0", "9999999999999999999 2 1.8446744073709552e19", "4 5 6.0"];
    assert_eq!(edges(text).unwrap(), expected);
    assert_eq!(edges("to,from,cost\n1,2,3\n").unwrap(), ["2 1 3.0"]);
    for bad in ["1 2 3 4", "1 2", "18446744073709551616 2 3"] {
        assert!(edges(format!("1 2 3\n1 2 3\n{bad}\n")).unwrap_err().starts_with(":3: expected"), "{bad}");
    }
}
