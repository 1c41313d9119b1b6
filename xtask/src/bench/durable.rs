//! What durability costs: submissions that are on the disk before their answer, and a start with a full store.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::table::Table;
use crate::rest::Server;
use crate::workspace::{self, Profile};

const CLIENTS: usize = 64;
const LIVE: usize = 10_000;
/// Each submits `LIVE` jobs. All but the last are killed, which leaves 100,000 in history.
const WAVES: usize = 11;
const STARTS: usize = 5;
const QUEUES: usize = 10;

pub(super) fn measure() -> Result<Table> {
    let queues: String = (0..QUEUES).map(|queue| format!("[queues.q{queue}]\n")).collect();
    let config = format!("policy = \"fair\"\nnode.enabled = false\n{queues}");
    let mut server = Server::start(&workspace::warpline(Profile::CURRENT)?, &config)?;
    let ended = (WAVES - 1) * LIVE;
    let mut table = Table::new(format!(
        "{CLIENTS} REST clients submit {WAVES} waves of {LIVE} jobs; then SIGKILL, with {LIVE} live and {ended} ended"
    ));
    let [mut rates, mut costs, mut latencies, mut starts, mut start_costs] =
        [const { Vec::new() }; 5];
    for wave in 1..=WAVES {
        let (started, cpu_before) = (Instant::now(), server.cpu_seconds()?);
        let accepted = submit_wave(&server.url, &server.token)?;
        rates.push(LIVE as f64 / started.elapsed().as_secs_f64());
        costs.push((server.cpu_seconds()? - cpu_before) * 1e6 / LIVE as f64);
        latencies.extend(accepted.iter().map(|(_, latency)| latency.as_secs_f64() * 1000.0));
        if wave < WAVES {
            kill_wave(&server.url, &server.token, &accepted)?;
        }
    }
    for _ in 0..STARTS {
        starts.push(server.restart()?.as_secs_f64() * 1000.0);
        start_costs.push(server.cpu_seconds()? * 1000.0);
    }
    let live = server.get("metrics")?["clusterMetrics"]["appsPending"].take();
    ensure!(live == LIVE, "{live} applications came back, not {LIVE}");
    let store = server.bytes_under("data/store") as f64 / 1e6;
    for (measure, mut values) in [
        ("submissions a second, by wave", rates),
        ("µs of the server's CPU for each", costs),
        ("ms to an answer", latencies),
        ("ms from start to ready", starts),
        ("ms of CPU for that", start_costs),
        ("MB in the store", vec![store]),
    ] {
        values.sort_by(f64::total_cmp);
        let (least, median, most) = (values[0], values[values.len() / 2], values[values.len() - 1]);
        table.push(json!({ "measure": measure, "median": median, "least": least, "most": most }));
    }
    Ok(table)
}

/// Each job as it was accepted, and the time to that answer.
pub(super) type Wave = Vec<(Vec<u8>, Duration)>;

pub(super) fn submit_wave(url: &str, token: &str) -> Result<Wave> {
    in_parallel(url, token, |connection, number| {
        let sent = Instant::now();
        let job = format!(
            r#"{{"command":["./train.sh","--shard","{number}"],"queue":"q{}"}}"#,
            number % QUEUES
        );
        Ok((connection.call("POST /api/v1/jobs", &job)?, sent.elapsed()))
    })
}

pub(super) fn kill_wave(url: &str, token: &str, accepted: &Wave) -> Result<()> {
    let kill = |connection: &mut Connection, number: usize| {
        let job: Value = serde_json::from_slice(&accepted[number].0)?;
        let id = job["id"].as_str().context("a job without an id")?;
        connection.call(&format!("PUT /ws/v1/cluster/apps/{id}/state"), r#"{"state":"KILLED"}"#)
    };
    in_parallel(url, token, kill).map(drop)
}

/// Makes `LIVE` calls, numbered from 0, each on whichever client is free.
fn in_parallel<T: Send>(
    url: &str,
    token: &str,
    call: impl Fn(&mut Connection, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let client = || {
        let mut connection = Connection::open(url, token)?;
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let numbers = numbers.take_while(|&number| number < LIVE);
        numbers.map(|number| call(&mut connection, number)).collect::<Result<Vec<T>>>()
    };
    std::thread::scope(|scope| {
        let mut replies = Vec::new();
        for client in [(); CLIENTS].map(|()| scope.spawn(client)) {
            replies.extend(client.join().ok().context("a client panicked")??);
        }
        Ok(replies)
    })
}

/// The least of HTTP/1.1. The clients share the machine with the server, and a full one costs as much as it does.
struct Connection {
    stream: BufReader<TcpStream>,
    headers: String,
}

impl Connection {
    fn open(url: &str, token: &str) -> Result<Self> {
        let address = url.trim_start_matches("http://");
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let headers = format!(
            "Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json"
        );
        Ok(Self { stream: BufReader::new(stream), headers })
    }

    /// `target` is the method and the path. Returns the body of a reply that agrees.
    fn call(&mut self, target: &str, body: &str) -> Result<Vec<u8>> {
        let (headers, length) = (&self.headers, body.len());
        let request =
            format!("{target} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}");
        self.stream.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while self.stream.read_line(&mut head)? > "\r\n".len() {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut reply = vec![0; length.with_context(|| format!("no length in {head:?}"))?.parse()?];
        self.stream.read_exact(&mut reply)?;
        ensure!(
            head.starts_with("HTTP/1.1 2"),
            "{target}: {head}{}",
            String::from_utf8_lossy(&reply)
        );
        Ok(reply)
    }
}
