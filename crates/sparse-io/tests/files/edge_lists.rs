//! Edge lists, as people and their tools write them.

use sparse_format::Csr;
use sparse_io::command::check_room;
use sparse_io::{Conversion, Source};

use crate::packed::{bzip2, gzip};
use crate::{dense, on_threads, read_source, with_file};

/// A slash between spaces ends a line.
fn read(text: &str) -> Result<Csr<f64>, String> {
    read_source("a.txt", text.replace(" / ", "\n"))
}

fn check(expected: [[f64; 3]; 3], texts: &[&str]) {
    for text in texts {
        assert_eq!(read(text).map(|a| dense(&a)), Ok(expected.map(Vec::from).into()), "{text:?}");
    }
}

#[test]
fn every_spelling_of_an_unweighted_list_agrees() {
    check(
        [[0., 1., 0.], [0., 0., 1.], [1., 0., 0.]],
        &[
            "0 1 / 1 2 / 2 0",
            "0,1 / 1,2 / 2,0\n",
            "\u{feff}0;1\r\n;\r\n1;2\r\n2;0\r\n",
            " 0 |\t1 / 1 | 2 # why / % note / 2|0",
            "0, 1,, / ,,, / 1 ,2,, / \"2\",\"0\"",
            ",0,1 / ,1,2 / ,2,0",
            "# Directed graph (each unordered pair of nodes is saved once) / # Nodes: 3 Edges: 3 / \
             # FromNodeId\tToNodeId / 0\t1 / 1\t2 / 2\t0",
            "0 1 {} / 1 2 {} / 2 0 {'color': 'a, #b'}",
            "a,b / 0,1 / 1,2 / 2,0",
            "My graph, as of May /  / Source Node\tTarget Node / 0\t1 / 1\t2 / 2\t0",
            "Edges of May, / , / 0,1 / 1,2 / 2,0",
            "target,source / 1,0 / 2,1 / 0,2",
            "# to from / 1 0 / 2 1 / 0 2",
            ",0,1 / 0,0,1 / 1,1,2 / 2,2,0",
            "0,1 / 0.0,1.0 / 1.0,2.0 / 2.0,0.0",
            "\"from\" \"to\" / \"1\" 0 1 / \"2\" 1 2 / \"3\" 2 0",
            "src,dst,timestamp / 0,1,1700000000 / 1,2,1700000001 / 2,0,",
            "# u v time / 0 1 5 / 1 2 6 / 2 0 7",
            "date,from,to,label / 2024-01-01,0,1,\"a, b\" / 2024-01-02,1,2,c;d / 2024-01-03,2,0,",
        ],
    );
}

#[test]
fn every_spelling_of_a_weighted_list_agrees() {
    check(
        [[0., 2., 0.], [0., 0., 0.5], [-3., 0., 0.]],
        &[
            "0 1 2 / 1 2 0.5 / 2 0 -3",
            "0,1,2 / 1,2,.5 / 2,0,-3",
            "0 1 1.5 / 1 2 0.5 / 2 0 -3 / 0 1 0.5",
            "sep=; / source;target;weight / 0;1;2,000 / 1;2;0,5 / 2;0;-3",
            "0\t1\t2,0 / 1\t2\t0,5 / 2\t0\t-3",
            "0,1,\"2,0\" / 1,2,\"0,5\" / 2,0,-3",
            "0 1 {'weight': 2} / 1 2 {'a': {'weight': 7}, 'weight': np.float64(0.5)} / 2 0 {'weight': -3}",
            "0,1,{'weight': 2, 'b': 'x;y'} / 1,2,{'weight': 0.5} / 2,0,{'weight': -3}",
            "# source,target,weight / 0.000e+00,1.000e+00,2.000e+00 / 1.0,2.0,5e-01 / 2,0,-3",
            ",source,target,weight / 0,0,1,2.0 / 1,1,2,0.5 / 2,2,0,-3.0",
            "\tsource\ttarget\tweight / 0\t0\t1\t2.0 / 1\t1\t2\t0.5 / 2\t2\t0\t-3.0",
            "   source  target  weight / 0  0  1  2.0 / 1  1  2  0.5 / 2  2  0  -3.0",
            "0,1,2 / 0.0,1.0,2.0 / 1.0,2.0,0.5 / 2.0,0.0,-3.0",
            "\"\",\"V1\",\"V2\",\"V3\" / \"1\",0,1,2 / \"2\",1,2,0.5 / \"3\",2,0,-3",
            "value,col,row / 2,1,0 / 0.5,2,1 / -3,0,2",
            "% asym signed / % 3 3 3 / 0 1 2 1100000000 / 1 2 0.5 1100000001 / 2 0 -3 1100000002",
            "Source,Target,Type,Id,Label,Weight / 0,1,Directed,0,,2 / 1,2,Directed,1,,0.5 / 2,0,Directed,2,,-3",
        ],
    );
}

#[test]
fn a_graph_that_says_it_is_undirected_is_symmetric() {
    check(
        [[1., 1., 0.], [1., 0., 1.], [0., 1., 0.]],
        &[
            "# Undirected graph: a.txt / 0 0 / 0 1 / 2 1",
            "# Undirected graph: a.txt / 0 0 / 0 1 / 2 1 / 1 0 / 1 2",
            "# each undirected edge comes twice / 0 0 / 0 1 / 2 1 / 1 0 / 1 2",
            "% sym unweighted / 0 0 / 0 1 / 2 1",
            "% sym posweighted / 0 0 1 / 0 1 0.5 / 2 1 1 / 1 0 0.5",
            "Source,Target,Type / 0,0,Undirected / 0,1,Undirected / 2,1,Undirected",
        ],
    );
}

#[test]
fn a_doubtful_file_is_refused_with_its_line_and_cause() {
    for (text, line, cause) in [
        ("0 1 / 1 2 0.5", 2, "fill 2 fields, but \"1 2 0.5\" fills 3"),
        ("0,1,5 /  / 1,2,", 3, "give every edge a weight or give none"),
        ("3 2 / 0 1 5 / 1 2 5", 2, "line of sizes"),
        ("3 / 0 1", 1, "may be a size"),
        ("# c / 3 2 / 0 1 / 1 2", 2, "sizes of what follows"),
        ("3 3 / 0 1 / 1 2", 1, "sizes of what follows"),
        ("3 3 2 / 1 2 5 / 3 3 5", 1, "sizes of what follows"),
        ("1 0 0 0 / 0 1 0 0", 1, "4 columns with no header"),
        ("1 0 0 / 0 1 0 / 0 0 1", 1, "dense 3 x 3"),
        (",0,1,2,3 / 0,0,1,0,0 / 1,1,0,0,0", 1, "may or may not be the weight"),
        ("1 2 1082040961 / 3 4 1082155839", 1, "Unix times"),
        ("source,target,layer / 0,1,2", 1, "\"layer\" may or may not be the weight"),
        ("id,a,weight / 0,1,2", 1, "which columns hold the two node ids"),
        ("source target / 0 1 2", 1, "has 2 names, but the first edge has 3 fields"),
        ("0,1 / 0,1 / 1,2", 1, "pandas"),
        ("0,1,2 / 4,5,1.0", 1, "pandas"),
        ("0,4,1 / 1,4,2 / 2,0,3 / 3,1,1 / 4,2,0", 1, "number the rows"),
        ("1 200;1 300 / 0;1", 1, "whole numbers from 0 up"),
        ("%%MatrixMarket matrix coordinate real general / 1 1 0", 1, "rename it to .mtx"),
        ("% bip unweighted / 1 1", 1, "bipartite"),
        ("ann bob / bob cy", 2, "whole numbers from 0 up"),
        ("NA,1 / 1,2", 1, "whole numbers from 0 up"),
        ("0,1 / #N/A,2", 2, "a node id"),
        ("0 1 / -1 2", 2, "a node id"),
        ("0.5 1", 1, "a node id"),
        ("0 1.23457e+06", 1, "may have been rounded"),
        ("0 2147483647", 1, "2147483648 rows are more than"),
        ("0;1;50 %", 1, "a weight, with no unit"),
        ("0\t1\t5 / 1\t2\t1,234", 2, "thousands separator"),
        ("0;1;1.234 / 1;2;0,5", 1, "thousands separator"),
        ("0 1 1e999", 1, "too large for f64"),
        ("# nothing\n", 2, "expected an edge"),
        ("0 1\r1 2\r", 1, "carriage returns"),
        ("0\0 \x001\0", 1, "UTF-16"),
    ] {
        let message = read(text).unwrap_err();
        let is_placed = message.starts_with(&format!("a.txt, line {line}: "));
        assert!(is_placed && message.contains(cause), "{text:?}: {message}");
    }
    for text in ["# Undirected graph / 0 1 / 1 0 / 1 2", "# not undirected / 0 1"] {
        assert!(read(text).unwrap_err().contains("# Directed graph"), "{text}");
    }
    let sum = read_source::<i8>("a.el", "0 1 100\n0 1 100").unwrap_err();
    assert_eq!(sum, "a.el: i8 cannot hold the sum of the entries at (0, 1) exactly");
}

#[test]
fn chunks_threads_and_compression_change_nothing() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut expected, mut text) = (vec![vec![0.0; 50]; 50], "from;to;weight\n".to_owned());
    for _ in 0..12_000 {
        let (row, col, value) = (random.usize(..50), random.usize(..50), random.u8(..9));
        expected[row][col] += f64::from(value) + 0.5;
        text += &format!("{row};{col};{value},5{:99}\n", "");
    }
    assert_eq!(dense(&on_threads(1, || read_source("a.CSV", &text)).unwrap()), expected);
    assert_eq!(dense(&on_threads(3, || read_source("a.el.gz", gzip(&text))).unwrap()), expected);
    assert_eq!(read_source::<f64>("a.tsv.bz2", bzip2("0\t1")).unwrap().nnz(), 1);
    for last in ["x;1;1", "0;1;1.000"] {
        assert!(read(&(text.clone() + last)).unwrap_err().starts_with("a.txt, line 12002: "));
    }
}

#[test]
fn a_conversion_keeps_a_pattern_and_every_digit() {
    let convert = |text: &str| {
        with_file("a.edges", text, |path| {
            let copy = path.with_extension("mtx");
            Conversion::read(&Source::new(path)?, &copy)?.write(|_, _| {})?;
            Ok::<_, sparse_io::Error>(std::fs::read_to_string(copy).unwrap())
        })
    };
    for (text, ending) in [
        ("0 1", "pattern general\n2 2 1\n1 2\n"),
        ("0 1 {}", "pattern general\n2 2 1\n1 2\n"),
        ("0 1\n0 1", "real general\n2 2 1\n1 2 2\n"),
        ("0 1 1", "real general\n2 2 1\n1 2 1\n"),
        ("1e+05 0 0.1", "real general\n100001 100001 1\n100001 1 0.1\n"),
    ] {
        assert!(convert(text).unwrap().ends_with(ending), "{text}");
    }
    assert!(convert("0 1 9007199254740993").unwrap_err().to_string().contains("exactly"));
}

#[test]
fn a_few_bytes_cannot_ask_for_too_many_rows() {
    with_file("a.txt", "0 9", |path| {
        let bytes = |shape: sparse_format::Shape| if shape.rows() == 10 { u64::MAX } else { 0 };
        assert!(check_room(&Source::new(path).unwrap(), bytes).is_err());
    });
}
