//! The encoder: from tokens to a vector for each. The texts of a batch lie end to end with no
//! padding, so none is computed, and none affects another.

use amphi_core::Result;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::ops::softmax_last_dim;
use candle_nn::{Activation, LayerNorm, Linear, VarBuilder, linear};
use serde_json::Value;

use super::folder::{NETWORK, WEIGHTS, unusable};

type Computed<T> = candle_core::Result<T>;

/// The names of a layer's weights: its queries, keys, values and their output, a norm, the two
/// halves of its feed-forward part, and a norm.
type Names = [&'static str; 8];

const BERT: Names = [
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
];
const MPNET: Names = [
    "attention.attn.q",
    "attention.attn.k",
    "attention.attn.v",
    "attention.attn.o",
    "attention.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
];
const DISTILBERT: Names = [
    "attention.q_lin",
    "attention.k_lin",
    "attention.v_lin",
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.lin2",
    "output_layer_norm",
];
/// How many classes of distance between two tokens MPNet has.
const DISTANCES: usize = 32;

/// What `config.json` says.
pub(super) struct Shape {
    /// What the weights' names begin with, if they were saved with a head on top.
    root: &'static str,
    names: Names,
    pub width: usize,
    inner: usize,
    heads: usize,
    layers: usize,
    words: usize,
    positions: usize,
    first_position: usize,
    activation: Activation,
    epsilon: f64,
}

impl Shape {
    pub fn of(config: &Value) -> Result<Self> {
        let after_padding = config["pad_token_id"].as_u64().unwrap_or(1).saturating_add(1) as usize;
        let (root, names, first_position) = match config["model_type"].as_str().unwrap_or("bert") {
            "bert" => ("bert", BERT, 0),
            "roberta" | "xlm-roberta" | "camembert" => ("roberta", BERT, after_padding),
            "mpnet" => ("mpnet", MPNET, 2),
            "distilbert" => ("distilbert", DISTILBERT, 0),
            other => {
                let known = "BERT, RoBERTa, XLM-RoBERTa, MPNet and DistilBERT";
                return Err(unusable(
                    NETWORK,
                    format!("it is a `{other}`, and Amphi runs {known}"),
                ));
            }
        };
        if let Some(other) =
            config["position_embedding_type"].as_str().filter(|it| *it != "absolute")
        {
            return Err(unusable(NETWORK, format!("Amphi runs no `{other}` positions")));
        }
        let mut heads = config["architectures"].as_array().into_iter().flatten();
        if heads.any(|it| it.as_str().is_some_and(|it| it.ends_with("ForSequenceClassification"))) {
            return Err(unusable(NETWORK, "it is a classifier or a reranker, and embeds nothing"));
        }
        let activation = match config["hidden_act"].as_str().or(config["activation"].as_str()) {
            Some("gelu") | None => Activation::Gelu,
            Some("gelu_new" | "gelu_pytorch_tanh") => Activation::NewGelu,
            Some("relu") => Activation::Relu,
            Some(other) => return Err(unusable(NETWORK, format!("Amphi has no `{other}`"))),
        };
        let size = |names: &[&str]| {
            let size = names.iter().find_map(|name| config[name].as_u64()).filter(|size| *size > 0);
            let size = size.and_then(|size| usize::try_from(size).ok());
            size.ok_or_else(|| unusable(NETWORK, format!("`{}` is no size", names[0])))
        };
        let shape = Self {
            root,
            names,
            width: size(&["hidden_size", "dim"])?,
            inner: size(&["intermediate_size", "hidden_dim"])?,
            heads: size(&["num_attention_heads", "n_heads"])?,
            layers: size(&["num_hidden_layers", "n_layers"])?,
            words: size(&["vocab_size"])?,
            positions: size(&["max_position_embeddings"])?,
            first_position,
            activation,
            epsilon: config["layer_norm_eps"].as_f64().unwrap_or(1e-12),
        };
        if !shape.width.is_multiple_of(shape.heads) {
            return Err(unusable(NETWORK, "its heads do not divide its width"));
        }
        Ok(shape)
    }

    pub fn most_tokens(&self) -> usize {
        self.positions.saturating_sub(self.first_position)
    }
}

pub(super) struct Network {
    words: Tensor,
    /// From the first that is used, with the first segment's vector already added.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
    /// MPNet's bias for each head and class of distance.
    distances: Option<Tensor>,
    heads: usize,
    activation: Activation,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    first_norm: LayerNorm,
    up: Linear,
    down: Linear,
    last_norm: LayerNorm,
}

impl Network {
    pub fn load(shape: &Shape, weights: &[u8]) -> Result<Self> {
        Self::with(shape, weights).map_err(|why| unusable(WEIGHTS, why))
    }

    fn with(shape: &Shape, weights: &[u8]) -> Computed<Self> {
        let &Shape { width, inner, heads, names, activation, .. } = shape;
        let mut all = VarBuilder::from_slice_safetensors(weights, DType::F32, &Device::Cpu)?;
        if !all.contains_tensor("embeddings.word_embeddings.weight") {
            all = all.pp(shape.root);
        }
        let norm = |at: VarBuilder<'_>| -> Computed<_> {
            // The first BERT checkpoints have other names for them.
            let [scale, shift] =
                if at.contains_tensor("gamma") { ["gamma", "beta"] } else { ["weight", "bias"] };
            Ok(LayerNorm::new(at.get(width, scale)?, at.get(width, shift)?, shape.epsilon))
        };
        let stack = if names == DISTILBERT { "transformer.layer" } else { "encoder.layer" };
        let layer = |number: usize| -> Computed<_> {
            let [query, key, value, attended, first_norm, up, down, last_norm] =
                names.map(|name| all.pp(stack).pp(number).pp(name));
            // Scaling the queries here saves scaling every score.
            let (query, scale) =
                (linear(width, width, query)?, ((width / heads) as f64).powf(-0.5));
            let bias = query.bias().map(|bias| bias * scale).transpose()?;
            Ok(Layer {
                query: Linear::new((query.weight() * scale)?, bias),
                key: linear(width, width, key)?,
                value: linear(width, width, value)?,
                attended: linear(width, width, attended)?,
                first_norm: norm(first_norm)?,
                up: linear(width, inner, up)?,
                down: linear(inner, width, down)?,
                last_norm: norm(last_norm)?,
            })
        };

        let tables = all.pp("embeddings");
        let positions = tables.get((shape.positions, width), "position_embeddings.weight")?;
        let mut positions = positions.narrow(0, shape.first_position, shape.most_tokens())?;
        if names == BERT {
            let segments = tables.get_unchecked("token_type_embeddings.weight")?;
            positions = positions.broadcast_add(&segments.get(0)?)?;
        }
        let distances = || {
            all.get((DISTANCES, heads), "encoder.relative_attention_bias.weight")?.t()?.contiguous()
        };
        Ok(Self {
            words: tables.get((shape.words, width), "word_embeddings.weight")?,
            positions,
            norm: norm(tables.pp("LayerNorm"))?,
            layers: (0..shape.layers).map(layer).collect::<Computed<_>>()?,
            distances: (names == MPNET).then(distances).transpose()?,
            heads,
            activation,
        })
    }

    /// A row for each token. Neighbours of one length are attended to in one go.
    pub fn run(&self, texts: &[&[u32]]) -> Computed<Tensor> {
        let words = Tensor::new(texts.concat(), &Device::Cpu)?;
        let places = texts.iter().flat_map(|text| 0..text.len() as u32);
        let places = Tensor::from_iter(places, &Device::Cpu)?;
        let (words, places) =
            (self.words.index_select(&words, 0)?, self.positions.index_select(&places, 0)?);
        let mut state = self.norm.forward(&sum(&words, &places)?)?;

        let groups = texts.chunk_by(|one, next| one.len() == next.len());
        let groups =
            groups.map(|group| Ok((group.len(), group[0].len(), self.bias(group[0].len())?)));
        let groups = groups.collect::<Computed<Vec<_>>>()?;
        for layer in &self.layers {
            let attended = dense(&layer.attended, &self.attend(layer, &state, &groups)?, None)?;
            state = layer.first_norm.forward(&sum(&attended, &state)?)?;
            let inner = dense(&layer.up, &state, Some(self.activation))?;
            state = layer.last_norm.forward(&sum(&dense(&layer.down, &inner, None)?, &state)?)?;
        }
        Ok(state)
    }

    /// Each group is a number of texts, their length and their bias.
    fn attend(
        &self,
        layer: &Layer,
        state: &Tensor,
        groups: &[(usize, usize, Option<Tensor>)],
    ) -> Computed<Tensor> {
        let (queries, keys) = (dense(&layer.query, state, None)?, dense(&layer.key, state, None)?);
        let values = dense(&layer.value, state, None)?;
        let (mut start, mut rows) = (0, Vec::with_capacity(groups.len()));
        for &(count, length, ref bias) in groups {
            let by_head = |all: &Tensor| {
                let own = all.narrow(0, start, count * length)?;
                own.reshape((count, length, self.heads, ()))?.transpose(1, 2)?.contiguous()
            };
            let mut scores = by_head(&queries)?.matmul(&by_head(&keys)?.t()?)?;
            if let Some(bias) = bias {
                scores = scores.broadcast_add(bias)?;
            }
            let mixed = softmax_last_dim(&scores)?.matmul(&by_head(&values)?)?;
            rows.push(mixed.transpose(1, 2)?.reshape((count * length, ()))?);
            start += count * length;
        }
        Tensor::cat(&rows, 0)
    }

    /// What MPNet adds to the scores of a text of this length.
    fn bias(&self, length: usize) -> Computed<Option<Tensor>> {
        let Some(table) = &self.distances else { return Ok(None) };
        let classes = (0..length).flat_map(|from| (0..length).map(move |to| distance(from, to)));
        let classes = Tensor::from_iter(classes, &Device::Cpu)?;
        table.index_select(&classes, 1)?.reshape((1, self.heads, length, length)).map(Some)
    }
}

fn dense(linear: &Linear, input: &Tensor, activation: Option<Activation>) -> Computed<Tensor> {
    in_slices(&[&input.matmul(&linear.weight().t()?)?], |rows| {
        let rows = linear.bias().map_or(Ok(rows[0].clone()), |bias| rows[0].broadcast_add(bias))?;
        activation.map_or(Ok(rows.clone()), |activation| activation.forward(&rows))
    })
}

fn sum(one: &Tensor, other: &Tensor) -> Computed<Tensor> {
    in_slices(&[one, other], |rows| &rows[0] + &rows[1])
}

/// Maps a few rows at a time. candle gives a larger map to threads that spin while they wait for
/// each other, which on a busy machine costs a third of all the time.
fn in_slices(all: &[&Tensor], map: impl Fn(&[Tensor]) -> Computed<Tensor>) -> Computed<Tensor> {
    const MOST_VALUES: usize = 60_000;
    let (rows, width) = all[0].dims2()?;
    let step = (MOST_VALUES / width).max(1);
    let slice = |start| {
        let slices = all.iter().map(|whole| whole.narrow(0, start, step.min(rows - start)));
        map(&slices.collect::<Computed<Vec<_>>>()?)
    };
    Tensor::cat(&(0..rows).step_by(step).map(slice).collect::<Computed<Vec<_>>>()?, 0)
}

/// Half of the classes are for each direction: one for each distance up to 7, then two for each
/// doubling.
fn distance(from: usize, to: usize) -> u32 {
    let apart = from.abs_diff(to).min(127) as u32;
    let class = if apart < 8 { apart } else { (apart * apart).ilog2() + 2 };
    class + if to > from { DISTANCES as u32 / 2 } else { 0 }
}
