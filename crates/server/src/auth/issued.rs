//! The tokens that administrators hand out. The store has only their hashes.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use warpline_engine::{Engine, now};
use warpline_store::{Batch, Table, encode, records};

use super::token::random_hex;
use crate::error::ApiError;
use crate::wire::{NewToken, TokenInfo, TokenRequest};

const TOKENS: Table = Table::new("tokens");
pub(super) const PREFIX: &str = "wl_";
const MAX_TOKENS: usize = 10_000;

/// The context in which this table's records are spelt.
struct Stored;

records! { Stored;
    Issued { 1 info, 2 sha256 }
    TokenInfo { 1 id, 2 user, 3 groups, 4 admin, 5 created_at, 6 created_by, 7 expires_at }
}

#[derive(Clone)]
pub(super) struct Issued {
    pub(super) info: TokenInfo,
    /// Of the whole token. It has 256 random bits, so neither salt nor stretching would add anything.
    pub(super) sha256: String,
}

/// All of them, by id. A change reaches the disk before it takes effect.
#[derive(Clone)]
pub(crate) struct IssuedTokens {
    engine: Engine,
    by_id: Arc<ArcSwap<BTreeMap<String, Issued>>>,
    changing: Arc<Mutex<()>>,
}

impl IssuedTokens {
    pub(super) fn load(engine: &Engine) -> anyhow::Result<Self> {
        let mut by_id = BTreeMap::new();
        for record in engine.store().scan(TOKENS) {
            let issued: Issued = engine.store().decode(&record?.1, &Stored)?;
            by_id.insert(issued.info.id.clone(), issued);
        }
        let by_id = Arc::new(ArcSwap::from_pointee(by_id));
        Ok(Self { engine: engine.clone(), by_id, changing: Arc::default() })
    }

    /// The token with this id, unless it has expired.
    pub(super) fn get(&self, id: &str) -> Option<Issued> {
        let issued = self.by_id.load().get(id)?.clone();
        issued.info.expires_at.is_none_or(|end| now() < end).then_some(issued)
    }

    pub(super) fn find(&self, offered: &str) -> Option<Issued> {
        let offered = offered.trim();
        let issued = self.get(offered.strip_prefix(PREFIX)?.split_once('_')?.0)?;
        bool::from(issued.sha256.as_bytes().ct_eq(hash(offered).as_bytes())).then_some(issued)
    }

    pub(crate) fn list(&self) -> Vec<TokenInfo> {
        let mut tokens: Vec<_> = self.by_id.load().values().map(|it| it.info.clone()).collect();
        tokens.sort_by_key(|token| token.created_at);
        tokens
    }

    pub(crate) async fn create(
        &self,
        request: TokenRequest,
        created_by: String,
    ) -> Result<NewToken, ApiError> {
        if self.by_id.load().len() >= MAX_TOKENS {
            let cause = format!("there are {MAX_TOKENS} tokens, which is the limit; revoke some");
            return Err(ApiError::conflict(cause));
        }
        let TokenRequest { user, groups, admin, lifetime_ms } = request;
        let id = random_hex::<6>().map_err(ApiError::internal)?;
        let token = format!("{PREFIX}{id}_{}", random_hex::<32>().map_err(ApiError::internal)?);
        let created_at = now();
        let expires_at = lifetime_ms.map(|lifetime| created_at.saturating_add(lifetime));
        let info = TokenInfo { id, user, groups, admin, created_at, created_by, expires_at };
        self.set(&info.id, Some(Issued { info: info.clone(), sha256: hash(&token) })).await?;
        Ok(NewToken { token, info })
    }

    pub(crate) async fn revoke(&self, id: &str) -> Result<TokenInfo, ApiError> {
        let found = self.by_id.load().get(id).map(|issued| issued.info.clone());
        // What was typed is not repeated: it may be a whole token.
        let info = found.ok_or_else(|| ApiError::not_found("no token has this id"))?;
        self.set(id, None).await?;
        Ok(info)
    }

    /// In a task of its own, so that a caller who hangs up cannot leave the disk and the map apart.
    async fn set(&self, id: &str, issued: Option<Issued>) -> Result<(), ApiError> {
        let (this, id) = (self.clone(), id.to_owned());
        let change = async move {
            let _turn = this.changing.lock().await;
            let (mut batch, mut by_id) = (Batch::new(), BTreeMap::clone(&this.by_id.load()));
            match issued {
                Some(issued) => {
                    batch.put(TOKENS, &id, encode(&issued, &Stored));
                    by_id.insert(id, issued);
                }
                None => {
                    batch.delete(TOKENS, &id);
                    by_id.remove(&id);
                }
            }
            this.engine.write(batch).await?;
            this.by_id.store(Arc::new(by_id));
            Ok(())
        };
        tokio::spawn(change).await.map_err(ApiError::internal)?
    }
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
