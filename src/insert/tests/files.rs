//! The traps in the libraries that write data files and manifests.

use std::fs::File;
use std::io::Read;

use iceberg::spec::{
    Datum, Literal, NestedField, PartitionSpec, PrimitiveLiteral, PrimitiveType, Schema, Struct,
    Transform,
};
use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::file::reader::{FileReader, SerializedFileReader};
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::insert::design::Design;
use crate::insert::files::Files;
use crate::insert::input::Input;
use crate::insert::rows::{RowReader, UnknownKeys};

fn open(file: &DataFile) -> File {
    File::open(file.file_path().trim_start_matches("file://")).unwrap()
}

async fn partitions(lake: &Lake) -> Vec<Option<PrimitiveLiteral>> {
    let value = |file: &DataFile| file.partition()[0].as_ref()?.as_primitive_literal();
    let mut values: Vec<_> = lake.files().await.iter().map(value).collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap());
    values
}

#[rstest]
#[case("1969-12-30T23:59:59.5", "day", -2)]
#[case("1969-12-31T23:59:59.5Z", "day", -1)]
#[case("1969-12-31T23:59:59.5", "hour", -1)]
#[case("1969-11-30T23:59:59.5", "month", -2)]
#[case("1970-01-01T00:30:00+01:00", "year", -1)]
#[case("2027-01-09", "month", 684)]
// The specification's own example hashes to 1210000089.
#[case("iceberg", "bucket", 1_210_000_089 % 16)]
#[tokio::test(flavor = "multi_thread")]
async fn a_row_goes_to_the_partition_that_readers_look_in(
    #[case] value: &str,
    #[case] transform: &str,
    #[case] expected: i32,
) {
    let lake = Lake::new();
    let request = partitioned(lake.request(), &[&format!("S.V:{transform}")]);
    lake.insert(request, lines([json!({ "s": { "v": value } }), json!({ "s": null })])).await;
    assert_eq!(partitions(&lake).await, [None, Some(PrimitiveLiteral::Int(expected))]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_that_the_crate_would_panic_on_costs_only_its_row() {
    let lake = Lake::new();
    let times = ["1969-01-01T00:00:00Z", "1969-01-01T00:00:00.5Z", "1970-01-01T00:00:00.5Z"];
    let input = lines(times.map(|at| json!({ "at": at })));
    let loaded = lake.insert(partitioned(lake.request(), &["at"]), input).await;
    let cause =
        "2: at: a time before 1970 with a fraction of a second cannot be an identity partition";
    assert_eq!((loaded.report.inserted, loaded.causes()), (2, vec![cause.to_owned()]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_integer_that_truncates_out_of_range_costs_only_its_row() {
    let lake = Lake::new();
    let field = NestedField::optional(1, "n", PrimitiveType::Int.into());
    let schema = Schema::builder().with_fields([field.into()]).build().unwrap();
    let spec = PartitionSpec::builder(schema.clone());
    let spec = spec.add_partition_field("n", "tens", Transform::Truncate(10)).unwrap();
    let mut load = Load::prepare(lake.declaring(r#"{"n": "int"}"#), stdin("")).await.unwrap();
    load.design =
        Design::unpartitioned(schema, Default::default()).partitioned(spec.build().unwrap());
    lake.run(load, &()).await.unwrap();
    let input = lines([-2_147_483_640, -2_147_483_641].map(|n| json!({ "n": n })));
    let loaded = lake.insert(lake.request(), input).await;
    assert_eq!(
        loaded.causes(),
        ["2: n: its `truncate` partition would be out of the type's range"]
    );
    assert_eq!(partitions(&lake).await, [Some(PrimitiveLiteral::Int(-2_147_483_640))]);
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_names_and_values_reach_the_manifest_whole() {
    let lake = Lake::new();
    let long = "é".repeat(300);
    let row = json!({ "a b": "11/12/13", "a.b": "../..", "9c": long, "😀": "", "a_b": 1, "d": "2027-01-09", "d_day": 1 });
    let by = ["a b", "a.b", "9c", "😀", "d:day", "a_b"];
    lake.insert(partitioned(lake.request(), &by), row.to_string()).await;
    let table = lake.table().await;
    let fields = table.metadata().default_partition_spec().fields();
    let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
    assert_eq!(names, ["a_b_", "a_b__", "_9c", "_", "d_day_", "a_b"]);
    let file = lake.files().await.remove(0);
    let values = ["11/12/13", "../..", &long, ""].map(|text| Some(Literal::string(text)));
    assert_eq!(file.partition().fields()[..4], values);
    assert!(file.file_path().contains("/data/a_b_=11%2F12%2F13/a_b__=..%2F../_=/"), "{file:?}");
    assert_eq!(lake.rows().await, [row]);
}

#[tokio::test(flavor = "multi_thread")]
async fn scattered_rows_make_one_file_a_partition_up_to_the_limit() {
    let lake = Lake::new();
    let rows = (0..3_000).map(|n| json!({ "p": n % 300, "pad": "x".repeat(1_000) }));
    lake.insert(partitioned(lake.request(), &["p"]), lines(rows)).await;
    let counts: Vec<_> = lake.files().await.iter().map(DataFile::record_count).collect();
    assert_eq!(counts, [10; 300]);
    let too_many = lines((0..20_001).map(|n| json!({ "p": n })));
    let error = lake.try_insert(lake.request(), too_many).await.err().unwrap();
    assert!(error.to_string().contains("over the limit of 20000 partitions"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn string_bounds_cover_every_row_group_or_are_left_out() {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"s": "string", "text": "string"}"#), "").await;
    let table = lake.stored().await.unwrap();
    let design = Design::of(&table.metadata);
    let reader = RowReader::new(&design, Format::Parquet, UnknownKeys::Rejected).unwrap();
    let (least, most) = ("a".repeat(100), "z".repeat(100));
    let rules = Rules::of(Properties(table.metadata.properties()), None, None).unwrap();
    let files = Files::new(&table, &rules.files);
    // So many workers leave room for one row in a group.
    let mut file = files.start(&design, Struct::empty(), 1 << 20).await.unwrap();
    for s in ["m", &least, &most] {
        let input = json!({ "s": s, "text": s.repeat(3) }).to_string();
        let chunk = Input::new(stdin(input), None, Stop::default()).next().unwrap();
        file.write(&reader.read(chunk.documents()).unwrap().0).await.unwrap();
    }
    let file = file.close().await.unwrap();
    assert!(SerializedFileReader::new(open(&file)).unwrap().num_row_groups() > 1);
    assert_eq!(*file.lower_bounds(), [(1, Datum::string(least))].into());
    assert_eq!(*file.upper_bounds(), [(1, Datum::string(most))].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn lz4_has_hadoops_framing_and_pages_that_fit_its_buffer() {
    let lake = Lake::new();
    let rows = (0..1_000).map(|n| json!({ "s": format!("{n:02000}") }));
    lake.insert(Request { codec: Some(Codec::Lz4), ..lake.request() }, lines(rows)).await;
    let file = SerializedFileReader::new(open(&lake.files().await[0])).unwrap();
    let group = file.get_row_group(0).unwrap();
    assert_eq!(group.metadata().column(0).compression(), Compression::LZ4);
    let size = |page: parquet::errors::Result<Page>| page.unwrap().buffer().len();
    let largest = group.get_column_page_reader(0).unwrap().map(size).max().unwrap();
    assert!(largest < 256 << 10, "{largest}");
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn avro_files_say_what_javas_readers_need(
    #[values(Codec::None, Codec::Snappy, Codec::Gzip, Codec::Zstd)] codec: Codec,
) {
    let lake = Lake::new();
    let request =
        lake.declaring(r#"{"a.b": "timestamptz", "9c": "list<string>", "f": "fixed(2)"}"#);
    let request = Request { format: Some(Format::Avro), codec: Some(codec), ..request };
    let row = |n| json!({ "a.b": "1970-01-01T00:00:01Z", "9c": [format!("{n:0500}"), null], "f": "AP8=" });
    lake.insert(request, lines((0..1_000).map(row))).await;
    let mut bytes = Vec::new();
    open(&lake.files().await[0]).read_to_end(&mut bytes).unwrap();
    let header = String::from_utf8_lossy(&bytes[..600]);
    assert!(header.contains(r#""adjust-to-utc":true"#), "{header}");
    assert!(header.contains(r#""field-id":1,"iceberg-field-name":"a.b""#), "{header}");
    let read = apache_avro::Reader::new(&bytes[..]).unwrap();
    let read: Vec<Value> = read.map(|row| row.unwrap().try_into().unwrap()).collect();
    let expected =
        (0..1_000).map(|n| json!({ "a_x2Eb": 1_000_000, "_9c": row(n)["9c"], "f": [0, 255] }));
    assert_eq!(read, Vec::from_iter(expected));
}

#[rstest]
#[case(Format::Orc, Codec::Gzip, "none, snappy, zstd, lz4")]
#[case(Format::Avro, Codec::Lz4, "none, snappy, gzip, zstd")]
#[tokio::test(flavor = "multi_thread")]
async fn a_codec_that_the_format_lacks_is_refused(
    #[case] format: Format,
    #[case] codec: Codec,
    #[case] offered: &str,
) {
    let lake = Lake::new();
    let request = Request { format: Some(format), codec: Some(codec), ..lake.request() };
    assert!(lake.refusal(request, "{\"a\":1}").await.ends_with(offered));
}
