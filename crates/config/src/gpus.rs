//! The NVIDIA cards of this machine, for an embedded node whose configuration names none.

use std::io;
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

/// A driver that is stuck never answers.
const PATIENCE: Duration = Duration::from_secs(20);

/// Their ids, or why they cannot be listed. `None` on a machine without the driver's tools. It is asked only once.
pub(crate) fn of_this_machine() -> Option<&'static Result<Vec<String>, String>> {
    static FOUND: OnceLock<Option<Result<Vec<String>, String>>> = OnceLock::new();
    FOUND.get_or_init(|| if cfg!(test) { None } else { ask_the_driver() }).as_ref()
}

fn ask_the_driver() -> Option<Result<Vec<String>, String>> {
    let (sender, answer) = mpsc::channel();
    let list = || Command::new("nvidia-smi").arg("-L").stdin(Stdio::null()).output();
    std::thread::spawn(move || sender.send(list()));
    Some(match answer.recv_timeout(PATIENCE) {
        Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => return None,
        // So does a search of the path that met a closed folder.
        Ok(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => return None,
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("no answer in {} s", PATIENCE.as_secs())),
        Ok(Ok(output)) => {
            let listing = String::from_utf8_lossy(&output.stdout);
            let visible = std::env::var(crate::NodeResource::GPU_VARIABLE).ok();
            match output.status.success() || listing.starts_with("GPU ") {
                true => Ok(ids_in(&listing, visible.as_deref())),
                false => Err(listing.lines().next().map_or(output.status.to_string(), Into::into)),
            }
        }
    })
}

/// A card goes by its number. One that is split with MIG gives its parts instead, which CUDA knows only by their UUIDs.
/// `visible` is the list to which the server itself is kept.
fn ids_in(listing: &str, visible: Option<&str>) -> Vec<String> {
    let is_visible = |number: &str, uuid: &str| {
        let names = |it: &str| it == number || (it.contains('-') && uuid.starts_with(it));
        visible.is_none_or(|list| list.split(',').map(str::trim).any(names))
    };
    let (mut ids, mut card) = (Vec::new(), None);
    for line in listing.lines().map(str::trim) {
        let uuid = line.rsplit_once("UUID: ").map_or("", |(_, rest)| rest.trim_end_matches(')'));
        if let Some((number, _)) = line.strip_prefix("GPU ").and_then(|it| it.split_once(':')) {
            card = is_visible(number, uuid).then_some(number);
            ids.extend(card);
        } else if line.starts_with("MIG ") && (card.is_some() || is_visible(uuid, uuid)) {
            ids.pop_if(|last| Some(*last) == card);
            ids.push(uuid);
        }
    }
    ids.into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_cards_and_the_parts_of_split_ones_are_found_among_those_that_are_visible() {
        let listing = "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aa11)
  MIG 3g.20gb     Device  0: (UUID: MIG-bb22)
  MIG 3g.20gb     Device  1: (UUID: MIG-cc33)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-dd44)
Unable to determine the device handle for gpu 0000:81:00.0: Unknown Error
GPU 3: NVIDIA L4 (UUID: GPU-ee55)";
        for (visible, ids) in [
            (None, "MIG-bb22 MIG-cc33 1 3"),
            (Some("3, GPU-dd"), "1 3"),
            (Some("MIG-cc33"), "MIG-cc33"),
            (Some(""), ""),
        ] {
            assert_eq!(ids_in(listing, visible).join(" "), ids);
        }
    }
}
