//! The tokens that administrators hand out. The store has only their hashes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use warpline_store::{Batch, Store, Table, encode, records};
use warpline_wire::{NewToken, TokenInfo, TokenRequest};

use crate::{Active, Caller, Error, ErrorKind, Pair, Result, blocking, now, random_bytes};

const TOKENS: Table = Table::new("tokens");
pub const TOKEN_PREFIX: &str = "wl_";
const MAX_TOKENS: usize = 10_000;

/// The context in which this table's records are spelt.
struct Stored;

records! { Stored;
    Issued { 1 info, 2 sha256 }
    TokenInfo { 1 id, 2 user, 3 groups, 4 admin, 5 created_at, 6 created_by, 7 expires_at }
}

#[derive(Clone)]
struct Issued {
    info: TokenInfo,
    /// Of the whole token. It has 256 random bits, so neither salt nor stretching would add anything.
    sha256: String,
}

/// All of them, by id. A change reaches the disk before it takes effect.
pub(crate) struct IssuedTokens {
    by_id: ArcSwap<BTreeMap<String, Issued>>,
    /// The ids of those that were revoked. It is outside the store, so that a restore revives none.
    revoked: PathBuf,
    changing: Mutex<()>,
}

impl IssuedTokens {
    pub(crate) fn load(store: &Store, data_dir: &Path) -> Result<Self> {
        let (mut by_id, revoked) = (BTreeMap::new(), data_dir.join("revoked"));
        for record in store.scan(TOKENS) {
            let issued: Issued = store.decode(&record?.1, &Stored)?;
            by_id.insert(issued.info.id.clone(), issued);
        }
        if revoked.exists() {
            let ids = fs::read_to_string(&revoked).map_err(|error| unusable(&revoked, error))?;
            ids.lines().for_each(|id| drop(by_id.remove(id)));
        }
        Ok(Self { by_id: ArcSwap::from_pointee(by_id), revoked, changing: Mutex::default() })
    }

    fn unexpired(&self, id: &str) -> Option<Issued> {
        self.by_id.load().get(id).filter(|issued| issued.is_live()).cloned()
    }
}

impl Issued {
    fn is_live(&self) -> bool {
        self.info.expires_at.is_none_or(|end| now() < end)
    }

    fn has_secret(&self, offered: &str) -> bool {
        self.sha256.as_bytes().ct_eq(hash(offered.trim()).as_bytes()).into()
    }
}

fn id_in(offered: &str) -> Option<&str> {
    Some(offered.trim().strip_prefix(TOKEN_PREFIX)?.split_once('_')?.0)
}

/// A standby reads the store each time, since that changes without it.
impl Pair {
    fn unexpired(&self, id: &str) -> Option<Issued> {
        let record = self.store.get(TOKENS, id).ok()??;
        self.store.decode(&record, &Stored).ok().filter(Issued::is_live)
    }

    pub fn has_token(&self, id: &str) -> bool {
        self.unexpired(id).is_some()
    }

    /// Whether this is the secret of an issued token.
    pub fn knows_token(&self, offered: &str) -> bool {
        id_in(offered).and_then(|id| self.unexpired(id)).is_some_and(|it| it.has_secret(offered))
    }
}

impl Active {
    /// The token with this id, unless it has expired.
    pub fn token(&self, id: &str) -> Option<TokenInfo> {
        Some(self.tokens.unexpired(id)?.info)
    }

    /// The token whose secret this is.
    pub fn find_token(&self, offered: &str) -> Option<TokenInfo> {
        let issued = self.tokens.unexpired(id_in(offered)?)?;
        issued.has_secret(offered).then_some(issued.info)
    }
}

impl Caller {
    pub fn list_tokens(&self) -> Result<Vec<TokenInfo>> {
        self.require_proven_admin()?;
        let mut tokens: Vec<_> =
            self.tokens.by_id.load().values().map(|it| it.info.clone()).collect();
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    pub async fn create_token(&self, request: TokenRequest) -> Result<NewToken> {
        self.require_proven_admin()?;
        if self.tokens.by_id.load().len() >= MAX_TOKENS {
            let cause = format!("there are {MAX_TOKENS} tokens, which is the limit; revoke some");
            return Err(ErrorKind::Conflict.because(cause));
        }
        let TokenRequest { user, groups, admin, lifetime_ms } = request;
        let id = hex::encode(random_bytes(6));
        let token = format!("{TOKEN_PREFIX}{id}_{}", hex::encode(random_bytes(32)));
        let (created_at, created_by) = (now(), self.user.name.clone());
        let expires_at = lifetime_ms.map(|lifetime| created_at.saturating_add(lifetime));
        let info = TokenInfo { id, user, groups, admin, created_at, created_by, expires_at };
        self.set_token(&info.id, Some(Issued { info: info.clone(), sha256: hash(&token) })).await?;
        Ok(NewToken { token, info })
    }

    pub async fn revoke_token(&self, id: &str) -> Result<TokenInfo> {
        self.require_proven_admin()?;
        let found = self.tokens.by_id.load().get(id).map(|issued| issued.info.clone());
        // What was typed is not repeated: it may be a whole token.
        let info = found.ok_or_else(|| ErrorKind::NotFound.because("no token has this id"))?;
        self.set_token(id, None).await?;
        let (path, line) = (self.tokens.revoked.clone(), format!("\n{id}"));
        let append = move || {
            let mut file = File::options().create(true).append(true).open(path)?;
            file.write_all(line.as_bytes()).and_then(|()| file.sync_all())
        };
        blocking(append).await?.map_err(|error| unusable(&self.tokens.revoked, error))?;
        Ok(info)
    }

    /// In a task of its own, so that a caller who hangs up cannot leave the disk and the map apart.
    async fn set_token(&self, id: &str, issued: Option<Issued>) -> Result<()> {
        let (this, id) = (self.clone(), id.to_owned());
        let change = async move {
            let _turn = this.tokens.changing.lock().await;
            let (mut batch, mut by_id) = (Batch::new(), BTreeMap::clone(&this.tokens.by_id.load()));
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
            this.write(batch).await.map(|()| this.tokens.by_id.store(Arc::new(by_id)))
        };
        self.spawn(change).await.ok().flatten().unwrap_or(Err(Error::Stopped))
    }
}

fn unusable(path: &Path, error: io::Error) -> Error {
    ErrorKind::Internal.because(format!("cannot use {}: {error}", path.display()))
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
