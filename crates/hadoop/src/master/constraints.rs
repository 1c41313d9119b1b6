//! Scheduling requests and placement constraints, to and from the core's.

use warpline_core::{
    AskUpdate, AttributeTest, Cardinality, Constraint, Domain, PlacementTerms, RejectedAsk,
    ResourceTypes,
};

use crate::error::{Exception, RemoteError, Result, unsupported};
use crate::messages::{
    AttributeKey, CompositeConstraint, ConstraintTarget, ExecutionTypeRequest, GUARANTEED,
    Priority, RejectedRequest, Resource, SchedulingRequest, SimpleConstraint, Sizing,
    TagsConstraint, WireConstraint,
};

const AND: i32 = 1;
const OR: i32 = 2;
const ON_ATTRIBUTE: i32 = 1;
const ON_TAG: i32 = 2;
const EQUALS: i32 = 2;
const DIFFERS: i32 = 3;
const COULD_NOT_PLACE: i32 = 1;
const COULD_NOT_SCHEDULE: i32 = 2;
/// The attribute by which a constraint names a node label.
const PARTITION: &str = "yarn_node_partition/";
const MAX_STANDING: usize = 1000;
const MAX_KEY: usize = 600;

/// What must all hold, and the label that is named among it.
#[derive(Clone, Default)]
struct Conjunction {
    parts: Vec<Constraint>,
    label: Option<String>,
}

/// The constraints that a master gave when it registered, each for the requests that have all of some tags.
#[derive(Default)]
pub(super) struct Standing(Vec<(Vec<String>, Conjunction)>);

impl Standing {
    pub(super) fn read(wire: Vec<TagsConstraint>) -> Result<Self> {
        if wire.len() > MAX_STANDING {
            return Err(invalid(format!("a master may register {MAX_STANDING} of them")));
        }
        // Each is copied into every request that it applies to.
        let read = |TagsConstraint { tags, constraint }| {
            let all = Conjunction::read(constraint)?;
            PlacementTerms::new(tags.clone(), Constraint::all(all.parts.clone())).check(false)?;
            Ok((tags, all))
        };
        wire.into_iter().filter(|it| !it.tags.is_empty()).map(read).collect::<Result<_>>().map(Self)
    }
}

fn invalid(cause: impl std::fmt::Display) -> RemoteError {
    Exception::InvalidResource.because(format!("invalid placement constraint: {cause}"))
}

pub(super) fn read_request(
    wire: SchedulingRequest,
    standing: &Standing,
    patience: Option<u32>,
    types: &ResourceTypes,
) -> Result<AskUpdate> {
    if wire.execution.is_some_and(|execution| execution.kind != GUARANTEED) {
        return Err(unsupported("opportunistic containers"));
    }
    let Sizing { count, size } = wire.sizing;
    let size = size.ok_or_else(|| Exception::InvalidResource.because("an ask has no size"))?;
    let mut all = Conjunction::read(wire.constraint.unwrap_or_default())?;
    for (_, more) in
        standing.0.iter().filter(|(tags, _)| tags.iter().all(|it| wire.tags.contains(it)))
    {
        all.join(more.clone())?;
    }
    Ok(AskUpdate {
        request_id: wire.request_id,
        label: all.label,
        terms: PlacementTerms::new(wire.tags, Constraint::all(all.parts)),
        patience,
        ..AskUpdate::new(wire.priority.value, size.read(types)?, count.try_into().unwrap_or(0))
    })
}

impl Conjunction {
    fn read(wire: WireConstraint) -> Result<Self> {
        let mut all = Self::default();
        if let Some(simple) = wire.simple {
            for target in &simple.targets {
                all.join(Self::of_target(&simple, target)?)?;
            }
        }
        match wire.composite {
            None => {}
            Some(CompositeConstraint { kind: AND, children }) => {
                children.into_iter().try_for_each(|child| all.join(Self::read(child)?))?
            }
            Some(CompositeConstraint { kind: OR, children }) => {
                let choice = |child| match Self::read(child)? {
                    Self { label: Some(_), .. } => {
                        Err(invalid("a partition cannot be one side of an OR"))
                    }
                    Self { parts, .. } => {
                        Ok(Constraint::all(parts).unwrap_or(Constraint::And(Vec::new())))
                    }
                };
                all.parts
                    .push(Constraint::Or(children.into_iter().map(choice).collect::<Result<_>>()?));
            }
            Some(_) => return Err(unsupported("DELAYED_OR in a placement constraint")),
        }
        Ok(all)
    }

    fn join(&mut self, other: Self) -> Result<()> {
        if self.label.is_some() && other.label.is_some() && self.label != other.label {
            return Err(invalid("it names two partitions"));
        }
        self.label = self.label.take().or(other.label);
        self.parts.extend(other.parts);
        Ok(())
    }

    fn of_target(simple: &SimpleConstraint, target: &ConstraintTarget) -> Result<Self> {
        let ConstraintTarget { kind, key, values } = target;
        if key.len() > MAX_KEY {
            return Err(invalid(format!("a target's key is longer than {MAX_KEY} bytes")));
        }
        let parts = match *kind {
            ON_ATTRIBUTE if key == PARTITION => {
                return match &values[..] {
                    [] | [_] => Ok(Self { parts: Vec::new(), label: values.first().cloned() }),
                    _ => Err(invalid("it names two partitions")),
                };
            }
            ON_ATTRIBUTE => vec![Constraint::Attribute(AttributeTest {
                name: AttributeKey::of(key).full_name(),
                values: values.clone(),
                // `targetNotIn` gives no operator, and a maximum of 0.
                negated: simple.operator == Some(DIFFERS)
                    || simple.operator != Some(EQUALS) && simple.max == 0,
            })],
            ON_TAG if !values.is_empty() => {
                let domain = simple.scope.parse().map_err(invalid)?;
                let namespace: warpline_core::Namespace = key.parse().map_err(invalid)?;
                let min = simple.min.try_into().unwrap_or(0);
                let max = match simple.max {
                    i32::MAX => u32::MAX,
                    max => max.try_into().map_err(|_| invalid("its maximum is negative"))?,
                };
                let bound = |tag: &String| {
                    let (namespace, tag) = (namespace.clone(), tag.clone());
                    Constraint::Cardinality(Cardinality { domain, namespace, tag, min, max })
                };
                values.iter().map(bound).collect()
            }
            _ => return Err(invalid("a target must name tags or an attribute")),
        };
        Ok(Self { parts, label: None })
    }
}

pub(super) fn spell_rejection(rejected: &RejectedAsk, types: &ResourceTypes) -> RejectedRequest {
    let ask = &rejected.ask;
    let partition =
        ask.label.iter().map(|label| on_attribute(PARTITION, std::slice::from_ref(label), false));
    let mut parts: Vec<_> =
        ask.terms.constraint.as_deref().map(spell).into_iter().chain(partition).collect();
    let request = SchedulingRequest {
        request_id: ask.request_id,
        priority: Priority { value: ask.priority },
        execution: Some(ExecutionTypeRequest::default()),
        tags: ask.terms.tags().to_vec(),
        sizing: Sizing { count: ask.count as i32, size: Some(Resource::of(&ask.size, types)) },
        constraint: if parts.len() > 1 { Some(composite(AND, parts)) } else { parts.pop() },
    };
    let reason = if rejected.by_limit { COULD_NOT_SCHEDULE } else { COULD_NOT_PLACE };
    RejectedRequest { reason, request }
}

fn spell(constraint: &Constraint) -> WireConstraint {
    match constraint {
        Constraint::And(parts) => composite(AND, parts.iter().map(spell).collect()),
        Constraint::Or(parts) => composite(OR, parts.iter().map(spell).collect()),
        Constraint::Attribute(test) => on_attribute(&test.name, &test.values, test.negated),
        Constraint::Cardinality(Cardinality { domain, namespace, tag, min, max }) => {
            let target = ConstraintTarget {
                kind: ON_TAG,
                key: namespace.to_string(),
                values: vec![tag.clone()],
            };
            let [min, max] = [min, max].map(|&count| count.try_into().unwrap_or(i32::MAX));
            simple(*domain, target, (min, max), None)
        }
    }
}

fn on_attribute(name: &str, values: &[String], negated: bool) -> WireConstraint {
    let target = ConstraintTarget { kind: ON_ATTRIBUTE, key: name.into(), values: values.to_vec() };
    simple(Domain::Node, target, (-1, -1), Some(if negated { DIFFERS } else { EQUALS }))
}

fn simple(
    domain: Domain,
    target: ConstraintTarget,
    (min, max): (i32, i32),
    operator: Option<i32>,
) -> WireConstraint {
    let simple =
        SimpleConstraint { scope: domain.name().into(), targets: vec![target], min, max, operator };
    WireConstraint { simple: Some(simple), composite: None }
}

fn composite(kind: i32, children: Vec<WireConstraint>) -> WireConstraint {
    WireConstraint { simple: None, composite: Some(CompositeConstraint { kind, children }) }
}
