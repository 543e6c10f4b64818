//! A model's server on this machine.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value;

/// Answers each request's body with a status and JSON, and gives the base URL.
pub fn serve(mut answer: impl FnMut(Value) -> (u16, Value) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let lines = (&mut stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let (status, reply) = answer(serde_json::from_slice(&body).unwrap());
            let head = "content-type: application/json\r\nconnection: close";
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\n{head}\r\n\r\n{reply}").unwrap();
        }
    });
    url
}
