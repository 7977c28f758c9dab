//! Feeds that do not end: commits in parts, stops and reruns.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{PipeWriter, Write};
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;

use super::*;

fn following(request: Request) -> Request {
    Request { commit_every: Some(Duration::from_millis(1)), ..request }
}

/// Sends its next text after each commit. When it has none left, it stops the load and stays open.
struct Feed {
    pipe: PipeWriter,
    texts: RefCell<VecDeque<&'static str>>,
    stop: Stop,
}

impl Feed {
    fn new(request: &Request, texts: &[&'static str]) -> (Self, Vec<Source>) {
        let (reader, pipe) = std::io::pipe().unwrap();
        let feed =
            Self { pipe, texts: RefCell::new(texts.to_vec().into()), stop: request.stop.clone() };
        feed.go_on();
        (feed, vec![Source::Stdin { bytes: Box::new(reader), is_live: true }])
    }

    fn go_on(&self) {
        match self.texts.borrow_mut().pop_front() {
            Some(text) => (&self.pipe).write_all(text.as_bytes()).unwrap(),
            None => self.stop.store(true, Ordering::Relaxed),
        }
    }
}

impl Watcher for Feed {
    fn has_read(&self, _: u64) {}

    fn has_committed(&self, _: u64, _: &Report) {
        self.go_on();
    }
}

async fn follow(lake: &Lake, request: Request, texts: &[&'static str]) -> Result<Loaded> {
    let (feed, sources) = Feed::new(&request, texts);
    lake.run(Load::prepare(following(request), sources).await?, &feed).await
}

fn numbered(rows: &[u32]) -> Vec<Value> {
    rows.iter().map(|n| json!({ "n": n })).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_feed_is_committed_as_it_comes_and_may_evolve() {
    let lake = Lake::new();
    let request = Request { evolves: true, ..lake.request() };
    let texts = ["{\"n\":1}\n{\"n\":", "2}\noops\n{\"n\":", "3,\"a\":1}\n"];
    let loaded = follow(&lake, request, &texts).await.unwrap();
    assert_eq!((loaded.report.inserted, loaded.report.commits, loaded.report.rejected), (3, 3, 1));
    assert_eq!(lake.rows().await[2], json!({ "n": 3, "a": 1 }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_commits_what_was_read() {
    let lake = Lake::new();
    let request = Request { commit_every: Some(Duration::from_secs(86_400)), ..lake.request() };
    /// Stops the load as it is read, and has no end.
    struct Stopping(Stop);
    impl std::io::Read for Stopping {
        fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
            self.0.store(true, Ordering::Relaxed);
            (&b"\n{\"n\":2}\n{\"n\":3"[..]).read(to)
        }
    }
    let bytes = std::io::Read::chain(&b"{\"n\":1}"[..], Stopping(request.stop.clone()));
    let sources = vec![Source::Stdin { bytes: Box::new(bytes), is_live: true }];
    let loaded = lake.try_load(request, sources).await.unwrap();
    assert_eq!(lake.rows().await, numbered(&[1, 2]));
    assert_eq!(loaded.causes(), ["3: the load was stopped before the rest of the document came"]);
    let replayed =
        lake.insert(lake.named(&loaded.report.load_id), lines(numbered(&[1, 2, 3]))).await;
    assert_eq!((replayed.report.inserted, replayed.report.rejected), (1, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_feed_that_is_played_again_goes_on_where_its_load_stopped() {
    let lake = Lake::new();
    follow(&lake, lake.named("feed"), &["{\"n\":1}\n", "oops\n{\"n\":2}\n{\"n\""]).await.unwrap();
    let again = ["{\"n\":1}\r\noops\n{\"n\":2}\n{\"n\":3}\n"];
    let loaded = follow(&lake, lake.named("feed"), &again).await.unwrap();
    assert_eq!((loaded.report.inserted, loaded.report.rejected, loaded.rejects.len()), (1, 1, 0));
    assert!(lake.insert(lake.named("feed"), again[0]).await.report.already_loaded);
    lake.insert(lake.named("feed"), [again[0], "{\"n\":4}"].concat()).await;
    assert_eq!(lake.rows().await, numbered(&[1, 2, 3, 4]));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_feed_under_the_same_id_is_refused_as_soon_as_it_shows() {
    let lake = Lake::new();
    follow(&lake, lake.named("feed"), &["{\"n\":1}\n{\"n\":2}\n"]).await.unwrap();
    for other in ["{\"n\":7}\n", "{\"n\":1}\n{\"n\":7}\n{\"n\":8}\n"] {
        let error = follow(&lake, lake.named("feed"), &[other]).await.err().unwrap();
        assert!(error.to_string().contains("was used for other documents"), "{error}");
    }
    assert!(lake.try_insert(lake.named("feed"), "{\"n\":1}").await.is_err());
    assert_eq!(lake.rows().await, numbered(&[1, 2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fault_in_a_feed_loses_no_document_before_it() {
    let lake = Lake::new();
    let texts = ["[{\"n\":1},", "{\"n\":2}] oops"];
    let error = follow(&lake, lake.request(), &texts).await.err().unwrap();
    assert!(matches!(&error, Error::Other(it) if it.cause.contains("inserted 2 rows")), "{error}");
    assert_eq!(lake.rows().await, numbered(&[1, 2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_in_the_middle_of_files_is_no_success_and_a_rerun_goes_on() {
    let lake = Lake::new();
    let files = [lake.write("a.jsonl", "{\"n\":1}"), lake.write("b.jsonl", "{\"n\":2}")];
    let request = || Request { commit_every: Some(Duration::from_nanos(1)), ..lake.named("files") };
    let first = request();
    let (stopper, _) = Feed::new(&first, &[" "]);
    let load = Load::prepare(first, files.clone().map(Source::File).into()).await.unwrap();
    let error = lake.run(load, &stopper).await.err().unwrap();
    assert!(error.to_string().contains("again with --load-id files"), "{error}");
    lake.try_load(request(), files.map(Source::File).into()).await.unwrap();
    assert_eq!(lake.rows().await, numbered(&[1, 2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_preview_does_not_wait_for_the_end_of_a_feed() {
    let lake = Lake::new();
    let request = Request { preview: Some(2), ..lake.request() };
    let (_open, sources) = Feed::new(&request, &["{\"n\":1}\n{\"n\":2.5}\n"]);
    let preview = Load::prepare(request, sources).await.unwrap().preview().unwrap();
    assert_eq!((preview.rows.len(), preview.schema[0].data_type.as_str()), (2, "double"));
}
