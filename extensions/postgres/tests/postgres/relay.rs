//! A network between a store and the test's server, which can lose replies or go down.

use amphi_postgres::deadpool_postgres::{Manager, Pool};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_postgres::NoTls;

use crate::server::{Server, url_at};

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// A connection that has lost a reply is closed once the link is up again.
    LosesReplies,
    Down,
}

pub struct Relay {
    link: watch::Sender<Link>,
    port: u16,
    _task: JoinSet<()>,
}

impl Relay {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, target) = (listener.local_addr().unwrap().port(), server.port);
        let ((link, state), mut task) = (watch::channel(Link::Up), JoinSet::new());
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, target, state.clone()));
            }
        });
        Self { link, port, _task: task }
    }

    /// One connection, so that a statement that was prepared once is sent in one piece.
    pub fn pool(&self) -> Pool {
        let manager = Manager::new(url_at(self.port).parse().unwrap(), NoTls);
        Pool::builder(manager).max_size(1).build().unwrap()
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn pass_on(mut client: TcpStream, port: u16, mut link: watch::Receiver<Link>) {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.split(), server.split());
    let mut state = link.clone();
    let answer = async {
        let mut buffer = [0; 8192];
        while let Ok(size @ 1..) = replies.read(&mut buffer).await {
            if *state.borrow() != Link::Up || to_client.write_all(&buffer[..size]).await.is_err() {
                break;
            }
        }
        let _ = state.wait_for(|link| *link == Link::Up).await;
    };
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link == Link::Down) => {}
        _ = tokio::io::copy(&mut requests, &mut to_server) => {}
        () = answer => {}
    }
}
