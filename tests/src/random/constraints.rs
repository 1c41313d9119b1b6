//! Draws attributes, tags, constraints and resizes. The core checks each grant against a plain recount of its own.

use warpline_core::{
    AppId, AppKind, AttemptId, AttributeChange, Attributes, Cardinality, Constraint, Container,
    Direction, Domain, JobSpec, Namespace, PlacementTerms, Resize, Resources,
};

use super::commands::HOSTS;
use super::world::World;

const TAGS: [&str; 2] = ["db", "web"];
const TESTS: [&str; 4] = ["disk=nvme", "disk=nvme,ssd", "disk!=hdd", "disk"];
const DOMAINS: [Domain; 2] = [Domain::Node, Domain::Rack];

impl World {
    pub(super) fn attributes(&mut self) -> Attributes {
        let disk = self.pick(&[None, Some("nvme"), Some("nvme"), Some("ssd"), Some("hdd")]);
        disk.map(|value| ("disk".into(), value.into())).into_iter().collect()
    }

    pub(super) fn change_attributes(&mut self) {
        let (host, attributes) = (format!("h{}", self.random.usize(..HOSTS)), self.attributes());
        let _ = match self.random.bool() {
            true => self.scheduler.set_own_attributes(self.now, &format!("{host}:1"), attributes),
            false => self.scheduler.change_attributes(
                self.now,
                AttributeChange::Replace,
                vec![(host, attributes)],
            ),
        };
    }

    pub(super) fn constrain_job(&mut self, job: &mut JobSpec) {
        if self.random.u8(..4) == 0 {
            job.on.push(self.pick(&TESTS).parse().unwrap());
        }
        job.spread = (self.random.u8(..4) == 0).then(|| self.pick(&DOMAINS));
    }

    pub(super) fn terms(&mut self) -> PlacementTerms {
        if self.random.u8(..5) < 3 {
            return PlacementTerms::default();
        }
        let tags: Vec<_> =
            TAGS.into_iter().filter(|_| self.random.bool()).map(String::from).collect();
        PlacementTerms::new(tags, (self.random.u8(..4) > 0).then(|| self.constraint(2)))
    }

    fn constraint(&mut self, depth: u8) -> Constraint {
        match self.random.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => Constraint::Attribute(self.pick(&TESTS).parse().unwrap()),
            4 => Constraint::And(vec![self.constraint(depth - 1), self.constraint(depth - 1)]),
            5 => Constraint::Or(vec![self.constraint(depth - 1), self.constraint(depth - 1)]),
            _ => {
                let other = Namespace::App(AppId::new(1, self.random.u32(..=self.submitted)));
                let (own, tagged) = (Namespace::Own, Namespace::AppTag("red".into()));
                let namespace = self.pick(&[
                    own.clone(),
                    own,
                    Namespace::Others,
                    Namespace::All,
                    other,
                    tagged,
                ]);
                let (min, max) =
                    self.pick(&[(0, 0), (0, 0), (0, 1), (0, 2), (1, u32::MAX), (1, 2)]);
                let (domain, tag) = (self.pick(&DOMAINS), self.pick(&TAGS).into());
                Constraint::Cardinality(Cardinality { domain, namespace, tag, min, max })
            }
        }
    }

    /// Most are sound; some have a stale version, or go the wrong way.
    pub(super) fn resizes(&mut self, attempt: AttemptId) -> Vec<Resize> {
        let own: Vec<Container> =
            self.containers.values().filter(|it| it.id.app() == attempt.app).cloned().collect();
        let mut resizes = Vec::new();
        for Container { id, size, version, .. } in own {
            if self.random.u8(..4) > 0 {
                continue;
            }
            let step = self.pick(&[
                Resources::new(1024, 0),
                Resources::new(0, 1),
                Resources::new(2048, 1),
            ]);
            let (direction, wanted) = match self.random.u8(..9) {
                0..5 => (Direction::Up, &size + &step),
                5..8 => (Direction::Down, size.saturating_sub(&step)),
                _ => (Direction::Down, &size + &step),
            };
            let version = version.saturating_sub(u32::from(self.random.u8(..6) == 0));
            let least = self.least_sizes.entry(id).or_insert(size);
            *least = wanted.min(least);
            resizes.push(Resize { container: id, version, direction, size: wanted });
        }
        resizes
    }

    /// Goes by what was handed over alone. A node that has not reported since a restart has runs that nobody can count.
    pub(super) fn check_spread(&self, run: &Container) {
        let Some(AppKind::Job(job)) =
            self.scheduler.app_record(run.id.app()).map(|it| &it.spec.kind)
        else {
            return;
        };
        let is_beside = |other: &&Container| match job.spread {
            None => false,
            Some(Domain::Node) => other.node.id == run.node.id,
            Some(Domain::Rack) => other.node.rack == run.node.rack,
        };
        let others = self.containers.values().filter(|it| it.id.app() == run.id.app());
        let mut known = others.filter(|it| it.id.epoch() == run.id.epoch()).filter(is_beside);
        assert_eq!(known.next().map(|it| it.id), None, "{} is not spread", run.id);
    }
}
