//! Questions about Amphi's own manual:
//! `cargo run --example manual --features search -- "How do I cancel a run?"`.
//!
//! With `AMPHI_MODEL` set, a model answers and cites the manual. Without, the passages are listed.
//! With `AMPHI_EMBEDDER` set, they are found by meaning too.

use amphi::prelude::*;
use amphi::search::{Folder, Index, Progress};

const QUESTION: &str = "Which files are left out when a folder is added to an index?";

async fn manual() -> amphi::Result<Index> {
    let index = match std::env::var_os("AMPHI_EMBEDDER") {
        Some(_) => Index::builder().embedder(amphi::embedder_from_env()?).in_memory(),
        None => Index::in_memory(),
    };
    let pages = Folder::new(concat!(env!("CARGO_MANIFEST_DIR"), "/docs"));
    let show = |Progress { done, total, embedded, .. }| {
        eprint!("\r{done} of {total} pages, {embedded} passages embedded")
    };
    index.add_folder(pages).on_progress(show).await?;
    eprintln!();
    Ok(index)
}

async fn passages(index: &Index, question: &str) -> amphi::Result<String> {
    let mut listing = String::new();
    for passage in index.search(question).limit(3).await? {
        listing += &format!("## {}, line {}\n{}\n\n", passage.source(), passage.line, passage.text);
    }
    Ok(if listing.is_empty() { "The manual has nothing on that.".into() } else { listing })
}

async fn answer(model: Model, index: &Index, question: &str) -> amphi::Result<String> {
    let search = index.tool().about("the manual of Amphi").limit(3).search_first();
    let agent = Agent::new(model).system("You answer questions about Amphi, briefly.");
    let outcome = agent.extension(search).max_turns(6).run(question).max_tokens(1000).await?;
    let mut answer = format!("{}\n", outcome.output);
    for citation in outcome.messages.iter().flat_map(Message::citations) {
        let source = citation.title.as_deref().unwrap_or_default();
        answer += &format!("\nSource: {source}\n   for: {}", citation.supports);
    }
    Ok(answer)
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    let mut question = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    if question.trim().is_empty() {
        question = QUESTION.into();
    }
    let index = manual().await?;
    println!("{question}\n");
    match std::env::var_os("AMPHI_MODEL") {
        Some(_) => println!("{}", answer(amphi::model_from_env()?, &index, &question).await?),
        None => println!("{}", passages(&index, &question).await?),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn without_a_model_the_passages_are_listed() {
        let listing = passages(&manual().await.unwrap(), QUESTION).await.unwrap();
        assert!(listing.starts_with("## search.md: "), "{listing}");
    }

    #[tokio::test]
    async fn an_answer_names_its_sources() {
        let model = amphi::testing::ScriptedModel::new(["Hidden ones [1]."]);
        let said = answer(model.into(), &manual().await.unwrap(), QUESTION).await.unwrap();
        assert!(
            said.contains("Source: search.md: ") && said.ends_with("for: Hidden ones"),
            "{said}"
        );
    }

    #[tokio::test]
    #[ignore = "needs a real model"]
    async fn a_real_model_s_answer_has_a_source() {
        let (model, index) = (amphi::model_from_env().unwrap(), manual().await.unwrap());
        let said = answer(model, &index, QUESTION).await.unwrap();
        println!("{said}");
        assert!(said.contains("Source: search.md"));
    }
}
