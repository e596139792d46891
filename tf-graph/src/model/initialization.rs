//! What TensorFlow runs after it has restored a model's checkpoint, and the files that it hands to those ops.

use std::path::{Component, Path, PathBuf};

use proto::Message;
use proto::tensorflow::{AssetFileDef, NodeDef, collection_def, tensor_info};
use tf_dialect::prelude::*;

use super::Model;
use crate::import::TensorName;

const INIT_SIGNATURE: &str = "__saved_model_init_op";
/// The collections that may name the init op, of which the first that exists counts.
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];
const TABLE_COLLECTION: &str = "table_initializer";
const ASSET_COLLECTION: &str = "saved_model_assets";

impl Model {
    /// The nodes to run once, before any signature. With no init op these are the ones that fill constant tables.
    pub(crate) fn init_ops(&self) -> Result<Vec<&str>> {
        let invalid = |place: &str| {
            Error::new(format_args!("the model's {place} does not name exactly one op")).help("export the model again")
        };
        if let Some(signature) = self.meta.signature_def.get(INIT_SIGNATURE) {
            return match signature.outputs.get(INIT_SIGNATURE).and_then(|info| info.encoding.as_ref()) {
                Some(tensor_info::Encoding::Name(node)) => Ok(vec![node]),
                _ => Err(invalid(INIT_SIGNATURE)),
            };
        }
        if let Some(key) = INIT_COLLECTIONS.into_iter().find(|&key| self.meta.collection_def.contains_key(key)) {
            let nodes = self.collected_nodes(key);
            return if nodes.len() == 1 { Ok(nodes) } else { Err(invalid(key)) };
        }
        // Freezing a graph removes nodes, and leaves them in its collections.
        let collected: Set<&str> = self.collected_nodes(TABLE_COLLECTION).into_iter().collect();
        let nodes = &self.graph.node;
        let constant_tables: Set<&str> = nodes
            .iter()
            .filter(|node| matches!(&*node.op, "HashTable" | "HashTableV2"))
            .map(|node| &*node.name)
            .collect();
        if collected.is_empty() && constant_tables.is_empty() {
            return Ok(Vec::new());
        }
        let fills_table = |node: &&NodeDef| {
            let table = node.input.first().map(|input| TensorName::parse(input).node);
            collected.contains(&*node.name)
                || (is_table_filler(node) && table.is_some_and(|table| constant_tables.contains(table)))
        };
        Ok(nodes.iter().filter(fills_table).map(|node| &*node.name).collect())
    }

    fn collected_nodes(&self, key: &str) -> Vec<&str> {
        match self.meta.collection_def.get(key).and_then(|collection| collection.kind.as_ref()) {
            Some(collection_def::Kind::NodeList(list)) => list.value.iter().map(String::as_str).collect(),
            _ => Vec::new(),
        }
    }

    /// For each tensor that is fed with the path of an asset, the name of that file.
    pub(crate) fn assets(&self) -> Result<IndexMap<String, String>> {
        let invalid = || Error::new("the model's list of assets is malformed").help("export the model again");
        let mut defs = self.meta.asset_file_def.clone();
        if let Some(collection) = self.meta.collection_def.get(ASSET_COLLECTION)
            && defs.is_empty()
            && let Some(collection_def::Kind::AnyList(list)) = &collection.kind
        {
            for packed in &list.value {
                defs.push(AssetFileDef::decode(&packed.value[..]).map_err(|_| invalid())?);
            }
        }
        let entry = |def: AssetFileDef| match def.tensor_info.and_then(|info| info.encoding) {
            Some(tensor_info::Encoding::Name(tensor)) => Ok((tensor, def.filename)),
            _ => Err(invalid()),
        };
        defs.into_iter().map(entry).collect()
    }

    /// Where an asset is. Its name cannot lead out of the model's folder.
    pub(crate) fn asset_path(&self, name: &str) -> Result<PathBuf> {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            let error = Error::new(format_args!("the model's asset '{name}' lies outside its folder of assets"));
            return Err(error.help("export the model again"));
        }
        let path = self.assets.join(name);
        Ok(std::path::absolute(&path).unwrap_or(path))
    }
}

fn is_table_filler(node: &NodeDef) -> bool {
    matches!(
        &*node.op,
        "InitializeTable"
            | "InitializeTableV2"
            | "InitializeTableFromTextFile"
            | "InitializeTableFromTextFileV2"
            | "InitializeTableFromDataset"
            | "LookupTableImport"
            | "LookupTableImportV2"
    )
}
