//! What every kind of file comes down to.

use serde_json::Value as Json;

use crate::import::keras::weights::Store;
use crate::tensor::Bytes;

/// What a model's files hold.
pub(in crate::import::keras) struct Contents {
    pub config: Json,
    /// The release of Keras that wrote them, if they say.
    pub release: Option<String>,
    pub weights: Store,
    /// Each with the path of its layer.
    pub vocabularies: Vec<(String, Bytes)>,
}

impl Contents {
    pub fn new(config: Json) -> Self {
        let release = config["keras_version"].as_str().map(str::to_owned);
        Self { config, release, weights: Store::Empty, vocabularies: Vec::new() }
    }
}

/// An object's path in the form `/layers/dense_1/cell`, whichever Keras and system wrote it.
pub(super) fn normal_path(path: &str) -> String {
    let mut normal = String::new();
    let mut counted_twice = false;
    for part in path.split(['/', '\\']).filter(|part| !part.is_empty()) {
        // Keras 2.12 and 2.13 list each layer that has weights twice, and so number them 0, 2, 4.
        let numbered = part.rsplit_once('_').and_then(|(class, number)| Some((class, number.parse::<usize>().ok()?)));
        let numbered = numbered.filter(|_| counted_twice);
        counted_twice = part == "_layer_checkpoint_dependencies";
        normal += &match numbered {
            Some((class, number)) => format!("/{class}_{}", number / 2),
            None if counted_twice => "/layers".to_owned(),
            None => format!("/{}", part.trim_start_matches('_')),
        };
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_of_every_writer_agree() {
        assert_eq!(normal_path("/layers\\attention_1\\_key_dense"), "/layers/attention_1/key_dense");
        assert_eq!(normal_path("/_layer_checkpoint_dependencies/lstm_4/cell/"), "/layers/lstm_2/cell");
    }
}
