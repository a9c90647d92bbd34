//! Slow clients, overload and the end of a server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::server::{Server, reply, wait_until};
use crate::serving::{PREDICT, trained};

const ONE: &str = r#"{"instances": [{"age": 30, "job": "cook"}]}"#;

/// A request that the server has begun to read.
fn in_hand(server: &Server, length: usize) -> TcpStream {
    let mut stream = server.begin(PREDICT, "expect: 100-continue\r\n", length);
    stream.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    stream
}

#[test]
fn a_silent_client_is_sent_away() {
    let world = trained();
    let server = Server::start(&world, "job --timeout-ms 200");
    let (stalled, mut mute, mut mumbling) = (in_hand(&server, 100), server.connect(), server.connect());
    mumbling.write_all(b"POST /v1/mod").unwrap();
    assert_eq!(reply(stalled).0, 408);
    assert_eq!([&mut mute, &mut mumbling].map(|stream| stream.read(&mut [0]).unwrap()), [0, 0]);
}

#[test]
fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
    let world = trained();
    let server = Server::start(&world, "job --max-body-bytes 1048576");
    let large = format!("{}{ONE}", " ".repeat(1_000_000));
    let stall = |_| {
        let mut stream = in_hand(&server, large.len());
        stream.write_all(&large.as_bytes()[..1_000_000]).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..20).map(stall).collect();
    wait_until("the memory was full", || server.send(PREDICT, &large).0 == 429);
    assert_eq!(server.send(PREDICT, ONE).0, 200);
    drop(stalled);
    wait_until("the memory was free", || server.send(PREDICT, &large).0 == 200);
}

#[test]
fn a_full_queue_refuses_large_requests_and_no_small_one() {
    let world = trained();
    let server = Server::start(&world, "job --max-waiting 0 --threads 2");
    let huge = format!("{{\"instances\": [{}]}}", vec![r#"{"age": 30, "job": "cook"}"#; 100_000].join(","));
    let mut streams: Vec<_> = (0..6).map(|_| in_hand(&server, huge.len())).collect();
    for part in [&huge[..huge.len() - 1], "}"] {
        streams.iter_mut().for_each(|stream| stream.write_all(part.as_bytes()).unwrap());
    }
    assert_eq!(server.send(PREDICT, ONE).0, 200);
    let statuses: std::collections::BTreeSet<u16> =
        streams.into_iter().map(|stream| reply(stream).0).collect();
    assert_eq!(statuses, [200, 429].into());
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let world = trained();
    let server = Server::start(&world, "job --max-connections 2");
    let held = [in_hand(&server, 9), in_hand(&server, 9)];
    server.refuses(PREDICT, ONE, 503, &["--max-connections"]);
    drop(held);
    wait_until("there was room", || server.send(PREDICT, ONE).0 == 200);
}

#[test]
fn sigterm_lets_a_request_in_hand_finish() {
    let world = trained();
    let mut server = Server::start(&world, "job");
    let (mut begun, _idle) = (in_hand(&server, ONE.len()), server.connect());
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -TERM {}", server.child.id())])
            .status()
            .unwrap()
            .success()
    );
    wait_until("it took no more connections", || TcpStream::connect(&server.address).is_err());
    begun.write_all(ONE.as_bytes()).unwrap();
    assert_eq!(reply(begun).0, 200);
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}
