//! What a manager needs in order to lead: all that is stored but the older history.

use warpline_store::{Batch, Store, StoreError};

use super::{
    APPS, COMMANDS, ENDED, HISTORY, JOB_TEXTS, RUN_GPUS, RUNS, UNSUCCEEDED, app_key,
    parse_history_key, records_of_runs,
};

/// As many ended applications as Hadoop keeps, or fewer if their runs make them large.
const LATEST_ENDED: usize = 1_000;
const LATEST_ENDED_BYTES: usize = 8 << 20;

type Records = Box<dyn Iterator<Item = Result<Batch, StoreError>> + Send>;

/// They are read as they are asked for. Whatever changes meanwhile is in later commits too.
pub fn essential_records(store: &Store) -> Result<Records, StoreError> {
    let live =
        store.scan(APPS).map(|record| Ok(record?.0)).collect::<Result<Vec<_>, StoreError>>()?;
    let (for_live, for_ended, mut bytes) = (store.clone(), store.clone(), 0);
    let runs = live.into_iter().flat_map(move |app| runs_of(&for_live, app));
    let ended = store.scan(HISTORY).rev().take(LATEST_ENDED);
    let ended = ended.map(move |record| ended_app(&for_ended, record?)).take_while(move |app| {
        bytes += app.as_ref().map_or(0, Batch::bytes);
        bytes <= LATEST_ENDED_BYTES
    });
    Ok(Box::new(
        store
            .all_but(&[COMMANDS, ENDED, HISTORY, JOB_TEXTS, RUN_GPUS, RUNS, UNSUCCEEDED])
            .chain(runs)
            .chain(ended),
    ))
}

fn runs_of(store: &Store, app: Vec<u8>) -> impl Iterator<Item = Result<Batch, StoreError>> + use<> {
    records_of_runs(store, &app).map(|record| {
        let ((table, key, value), mut batch) = (record?, Batch::new());
        batch.put(table, key, value);
        Ok(batch)
    })
}

fn ended_app(store: &Store, (key, record): (Vec<u8>, Vec<u8>)) -> Result<Batch, StoreError> {
    let mut batch = Batch::new();
    let Some(app) = parse_history_key(&key).map(|(_, id)| app_key(id)) else { return Ok(batch) };
    batch.put(HISTORY, key, record);
    for table in [ENDED, COMMANDS, JOB_TEXTS, UNSUCCEEDED] {
        store.get(table, &app)?.into_iter().for_each(|value| batch.put(table, &app, value));
    }
    runs_of(store, app).try_for_each(|run| run.map(|run| batch.append(run)))?;
    Ok(batch)
}
