//! Loading by URL, against servers that each test starts on loopback.
#![cfg(all(feature = "graphdef", feature = "http"))]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::pin::pin;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::Duration;

use serin::ErrorKind::*;
use serin::{Interpreter, Limit, LoadHandler, Model, ModelOptions, Request};

use crate::support::{fails, graphs, onnx};

struct Server {
    url: String,
    /// The head of each request, in lower case.
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets each request's target, on a thread of its own.
    fn new(answer: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), heads: Arc::default() };
        let shared = Arc::new((answer, server.heads.clone()));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                    shared.1.lock().unwrap().push(head.to_lowercase());
                    shared.0(head.split(' ').nth(1).unwrap_or_default(), &mut stream);
                });
            }
        });
        server
    }

    fn at(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    fn count(&self, text: &str) -> usize {
        self.heads.lock().unwrap().iter().filter(|head| head.contains(text)).count()
    }
}

fn send(stream: &mut TcpStream, head: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

fn stored(target: &str) -> Option<Vec<u8>> {
    let name = target.split('?').next()?.rsplit('/').next()?;
    graphs::sharded().into_iter().chain(onnx::with_external_data()).find(|file| file.0 == name).map(|file| file.1)
}

fn files(target: &str, stream: &mut TcpStream) {
    match stored(target) {
        Some(file) => send(stream, "200 OK", &file),
        None => send(stream, "404 Not Found", b"no"),
    }
}

/// Says nothing until the client hangs up.
fn stall(stream: &mut TcpStream) {
    let _ = stream.read(&mut [0]);
}

#[track_caller]
fn assert_computes(model: serin::Result<Model>) {
    assert_eq!(crate::support::run(&mut Interpreter::new(&model.unwrap()).unwrap(), &[1.0, 2.0]), [7.0, 6.0]);
}

#[test]
fn headers_and_the_query_reach_every_file_and_progress_ends_at_one() {
    let server = Server::new(files);
    let (sender, reports) = mpsc::channel();
    let mut options = ModelOptions::new();
    options.header("X-Key", "open").credentials("a", "b").progress(move |progress| sender.send(progress).unwrap());
    assert_computes(options.load_url(&server.at("m/model.json?v=2")));
    assert_eq!(["x-key: open", "authorization: basic ytpi", "get /m/", "?v=2 "].map(|text| server.count(text)), [3; 4]);
    let reports: Vec<_> = reports.try_iter().map(|progress| (progress.fraction, progress.bytes)).collect();
    let size = graphs::sharded().iter().map(|file| file.1.len() as u64).sum();
    assert!(reports.len() > 1 && reports.is_sorted() && reports.last() == Some(&(1.0, size)), "{reports:?}");
    fails(options.header("X-Key", "a\r\nEvil: 1").load_url(&server.at("model.json")), InvalidArgument, &["X-Key"]);
}

#[test]
fn shards_come_from_the_prefix_and_at_the_same_time() {
    let both = Barrier::new(2);
    let shards = Server::new(move |target, stream| {
        both.wait();
        files(target, stream);
    });
    let home = Server::new(files);
    assert_computes(ModelOptions::new().weight_prefix(&shards.at("w")).load_url(&home.at("model.json")));
    assert_eq!((home.count("get"), shards.count("get /w/shard")), (1, 2));
}

#[test]
fn headers_follow_a_redirect_only_within_their_origin() {
    let mirror = Server::new(files);
    let elsewhere = mirror.url.clone();
    let home = Server::new(move |target, stream| match target.strip_prefix("/moved") {
        Some(rest) => send(stream, &format!("307 Moved\r\nLocation: {elsewhere}{rest}"), b""),
        None => send(stream, &format!("301 Moved\r\nLocation: /moved{target}"), b""),
    });
    assert_computes(ModelOptions::new().header("X-Key", "open").credentials("a", "b").load_url(&home.at("model.json")));
    assert_eq!((home.count("x-key"), home.count("authorization")), (6, 6));
    assert_eq!((mirror.count("get"), mirror.count("x-key"), mirror.count("authorization")), (3, 0, 0));
}

#[test]
fn redirects_cannot_loop_or_reach_local_files() {
    let looping = Server::new(|_, stream| send(stream, "302 Found\r\nLocation: again", b""));
    fails(Model::from_url(&looping.at("a.pb")), Io, &["a.pb", "redirected more than"]);
    let own = concat!("302 Found\r\nLocation: file://", env!("CARGO_MANIFEST_DIR"), "/examples/digits/digits.tflite");
    fails(Model::from_url(&Server::new(|_, stream| send(stream, own, b"")).at("a.pb")), Io, &["refused a redirect"]);
}

#[test]
#[cfg(feature = "onnx")]
fn an_onnx_model_brings_its_external_data() {
    let server = Server::new(files);
    assert_computes(ModelOptions::new().header("X-Key", "open").load_url(&server.at("m/model.onnx?v=2")));
    assert_eq!(["x-key: open", "get /m/model.onnx_data?v=2 "].map(|text| server.count(text)), [2, 1]);
    let lacking = Server::new(|target, stream| files(&target.replace("_data", "_gone"), stream));
    fails(Model::from_url(&lacking.at("model.onnx")), Io, &["external data", "model.onnx_data", "404"]);
}

#[test]
fn a_hub_module_is_found_in_either_layout() {
    let server = Server::new(files);
    assert_computes(ModelOptions::new().tf_hub(true).load_url(&server.at("net/1")));
    assert_eq!((server.count("/net/1/tensorflowjs_model.pb?"), server.count("?tfjs-format=file ")), (1, 4));

    // The graph is one node that does nothing.
    let old = Server::new(|target, stream| match target.contains(".pb") {
        true => send(stream, "200 OK", b"\x0a\x09\x0a\x01x\x12\x04NoOp"),
        false if target.contains("manifest") => send(stream, "200 OK", br#"[{"paths": ["shard"], "weights": []}]"#),
        false => send(stream, "200 OK", b""),
    });
    ModelOptions::new().tf_hub(true).load_url(&old.at("net/1/")).unwrap();
    let files = ["tensorflowjs_model.pb", "weights_manifest.json", "shard"];
    assert_eq!(files.map(|name| old.count(&format!("/net/1/{name}?tfjs-format=file "))), [1; 3]);
}

#[test]
fn a_failed_transfer_names_its_file() {
    let failing = |answer: fn(&mut TcpStream)| {
        let server = Server::new(
            move |target, stream| if target.contains("shard2") { answer(stream) } else { files(target, stream) },
        );
        ModelOptions::new().timeout(Duration::from_secs(3)).load_url(&server.at("model.json?token=secret"))
    };
    let missing = failing(|stream| send(stream, "403 Forbidden", b""));
    assert!(!missing.as_ref().unwrap_err().message().contains("secret"));
    fails(missing, Io, &["shard2.bin", "HTTP 403"]);
    fails(
        failing(|stream| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabc").unwrap()),
        Io,
        &["shard2.bin"],
    );
    fails(failing(stall), Io, &["shard2.bin", "time"]);
    let server = Server::new(files);
    fails(
        ModelOptions::new().limit(Limit::FileBytes, 9).load_url(&server.at("model.json")),
        LimitExceeded,
        &["model.json"],
    );
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let mut future = pin!(future);
    let waker = Arc::new(Unpark(thread::current())).into();
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn a_load_in_the_background_completes_or_is_cancelled() {
    assert_computes(block_on(ModelOptions::new().load_async(&Server::new(files).at("model.json"))));
    let (sender, asked) = mpsc::channel();
    let server = Server::new(move |_, stream| {
        sender.send(()).unwrap();
        stall(stream);
    });
    let task = ModelOptions::new().timeout(Duration::from_secs(3600)).load_async(&server.at("model.json"));
    asked.recv().unwrap();
    task.cancel_token().cancel();
    fails(block_on(task), Cancelled, &[]);
}

struct Store(&'static str);

impl LoadHandler for Store {
    fn matches(&self, url: &str) -> bool {
        url.starts_with(self.0)
    }

    fn fetch(&self, request: &mut Request<'_>) -> serin::Result<()> {
        request.write(&stored(request.url()).expect("the store has it"))
    }
}

#[test]
fn one_handler_takes_a_url_before_the_built_in_ones() {
    let server = Server::new(files);
    let mut options = ModelOptions::new();
    options.handler("store", Store("store:")).handler("cache", Store("http:")).handler("twin", Store("store://b"));
    assert_computes(options.load_url("store://a/model.json"));
    assert_computes(options.load_url(&server.at("model.json")));
    assert_eq!(server.count("get"), 0);
    fails(options.load_url("store://b/model.json"), InvalidArgument, &["\"store\", \"twin\""]);
    fails(options.load_url("store://a/none"), Callback, &["panicked"]);
    fails(options.load_url("other://a/model.json"), Unsupported, &["other:"]);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_takes_a_url() {
    let server = Server::new(files);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_serin"));
    let output = command
        .args(["inspect", &server.at("model.json"), "--header", "X-Key: open", "--user", "a:b"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("GraphDef version 175.12"), "{output:?}");
    assert_eq!((server.count("x-key: open"), server.count("basic ytpi")), (3, 3));
}
