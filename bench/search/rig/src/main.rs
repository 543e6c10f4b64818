//! `search-with-rig PASSAGES`: the same queries on rig's in-memory store, with its default settings.

#[path = "../../src/corpus.rs"]
mod corpus;

use rig_core::driver::{Exchange, Local, Model, Opened, Opening, Step, Transport};
use rig_core::embeddings::{Embedding, EmbeddingResponse};
use rig_core::error::ProviderError;
use rig_core::operation;
use rig_core::vector_store::VectorStoreIndex;
use rig_core::vector_store::in_memory_store::InMemoryVectorStore;
use rig_core::vector_store::request::VectorSearchRequest;
use rig_core::wire::Capabilities;

use corpus::{DIMENSIONS, LIMIT, PROBE, nearest, passage, time_queries, vector};

fn embed(document: String) -> Embedding {
    Embedding { vec: vector(&document).into_iter().map(f64::from).collect(), document }
}

#[derive(Clone)]
struct Seeded;

impl Transport<Local<operation::Embedding>> for Seeded {
    fn send(&self, texts: Vec<String>, _: Exchange) -> Opening<Step<operation::Embedding>> {
        let reply = Step::End(EmbeddingResponse::new(texts.into_iter().map(embed).collect()));
        Opening::ready(Opened::new(futures::stream::iter([Ok::<_, ProviderError>(reply)])))
    }
}

fn main() {
    let size: usize = std::env::args().nth(1).and_then(|size| size.parse().ok()).expect("PASSAGES");
    let documents = (0..size).map(passage).map(|text| (text.clone(), vec![embed(text)]));
    let wire = Local::new("seeded").with_capabilities(Capabilities::embedding(100, DIMENSIONS));
    let index = InMemoryVectorStore::from_documents(documents).index(Model::new(wire, Seeded));
    let search = async |text: String| {
        let request = VectorSearchRequest::builder().query(text).samples(LIMIT as u64).build();
        index.top_n::<String>(request).await.unwrap()
    };
    futures::executor::block_on(async {
        let query = time_queries(async |text| search(text).await.len()).await;
        let nearest = nearest(search(PROBE.into()).await.into_iter().map(|found| found.document));
        println!("rig        {size:7}  query {query:6.2} ms  nearest {nearest}");
    });
}
