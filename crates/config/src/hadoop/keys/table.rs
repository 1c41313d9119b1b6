//! Every key that Hadoop 3.5.0's manager reads. `cargo xtask conformance key-table` holds this against Hadoop's jars.
//!
//! Once a guard has a reader, make its row `honoured`.

use super::{Class, Only, Row};

/// Deprecated names, with the keys that they stand for. Those of other daemons are in their families.
pub(super) const RENAMED: &[(&str, &str)] = &[
    ("yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"),
    (
        "yarn.resourcemanager.system-metrics-publisher.enabled",
        "yarn.system-metrics-publisher.enabled",
    ),
    ("hadoop.http.rmwebapp.scheduler.page.class", "yarn.http.rmwebapp.scheduler.page.class"),
    ("yarn.resourcemanager.zk-acl", "hadoop.zk.acl"),
    ("yarn.resourcemanager.zk-auth", "hadoop.zk.auth"),
    ("yarn.resourcemanager.zk-timeout-ms", "hadoop.zk.timeout-ms"),
    ("topology.node.switch.mapping.impl", "net.topology.node.switch.mapping.impl"),
    ("topology.script.file.name", "net.topology.script.file.name"),
    ("topology.script.number.args", "net.topology.script.number.args"),
    ("hadoop.configured.node.mapping", "net.topology.configured.node.mapping"),
];

pub(super) const TABLE: &[Row] = &[
    guard(
        "authentication of web requests by LDAP or a handler class",
        Only(&["simple", "kerberos"]),
        "hadoop.http.authentication.type",
    ),
    guard(
        "SASL by other mechanisms or classes",
        Only(&["DIGEST-MD5"]),
        "hadoop.security.sasl.mechanism",
    ),
    guard(
        "SASL by other mechanisms or classes",
        Only(&[]),
        "hadoop.security.saslproperties.resolver.class
         hadoop.security.sasl.CustomizedCallbackHandler.class",
    ),
    guard(
        "HTTPS between the proxy and masters",
        Only(&["NONE"]),
        "yarn.resourcemanager.application-https.policy",
    ),
    guard(
        "web filters of other classes",
        Only(&[
            "~.http.lib.StaticUserWebFilter",
            "~.security.AuthenticationFilterInitializer",
            "~.security.HttpCrossOriginFilterInitializer",
            "~.security.authentication.server.ProxyUserAuthenticationFilterInitializer",
            "~.yarn.server.security.http.RMAuthenticationFilterInitializer",
        ]),
        "hadoop.http.filter.initializers",
    ),
    guard(
        "groups from netgroups or another class",
        Only(&[
            "~.security.JniBasedUnixGroupsMappingWithFallback",
            "~.security.JniBasedUnixGroupsMapping",
            "~.security.ShellBasedUnixGroupsMapping",
            "~.security.LdapGroupsMapping",
            "~.security.CompositeGroupsMapping",
        ]),
        "hadoop.security.group.mapping",
    ),
    guard(
        "authorization by another provider, such as Ranger",
        Only(&["~.yarn.security.ConfiguredYarnAuthorizer"]),
        "yarn.authorization-provider",
    ),
    guard(
        "limits on proxy users by another provider",
        Only(&["~.security.authorize.DefaultImpersonationProvider"]),
        "hadoop.security.impersonation.provider.class",
    ),
    guard(
        "metrics for administrators alone",
        Only(&["false"]),
        "hadoop.security.instrumentation.requires.admin",
    ),
    guard(
        "a header against cross-site requests",
        Only(&["false"]),
        "yarn.resourcemanager.webapp.rest-csrf.enabled",
    ),
    guard("further headers on web replies", Only(&[]), "hadoop.http.header.*"),
    guard(
        "rules in a REST service of another class",
        Only(&[]),
        "yarn.webapp.custom.webservice.class",
    ),
    guard(
        "rules in an RPC layer of another class",
        Only(&[
            "~.yarn.ipc.HadoopYarnProtoRPC",
            "~.yarn.factories.impl.pb.RpcServerFactoryPBImpl",
        ]),
        "yarn.ipc.rpc.class yarn.ipc.server.factory.class",
    ),
    guard(
        "rules that classes apply to masters' calls",
        Only(&[]),
        "yarn.resourcemanager.application-master-service.processors",
    ),
    guard(
        "queues, labels and tags by the submitting host",
        Only(&["false"]),
        "yarn.resourcemanager.submission-preprocessor.enabled",
    ),
    guard(
        "placement by rules of other classes",
        Only(&[
            "user-group",
            "app-name",
            "~.yarn.server.resourcemanager.placement.UserGroupMappingPlacementRule",
            "~.yarn.server.resourcemanager.placement.AppNameMappingPlacementRule",
            "~.yarn.server.resourcemanager.placement.CSMappingPlacementRule",
        ]),
        "yarn.scheduler.queue-placement-rules",
    ),
    guard(
        "access lists in files that are kept elsewhere",
        Only(&["~.yarn.LocalConfigurationProvider"]),
        "yarn.resourcemanager.configuration.provider-class",
    ),
    guard(
        "queues and access lists that are kept in a store",
        Only(&["file", "memory"]),
        "yarn.scheduler.configuration.store.class",
    ),
    guard(
        "a rule of another class on who may change queues",
        Only(&[
            "~.yarn.server.resourcemanager.scheduler.DefaultConfigurationMutationACLPolicy",
            "~.yarn.server.resourcemanager.scheduler.capacity.conf.QueueAdminConfigurationMutationACLPolicy",
        ]),
        "yarn.scheduler.configuration.mutation.acl-policy.class",
    ),
    guard(
        "a minimum version of NodeManagers",
        Only(&["NONE"]),
        "yarn.resourcemanager.nodemanager.minimum.version",
    ),
    guard(
        "a refusal of nodes whose names do not resolve",
        Only(&["false"]),
        "yarn.resourcemanager.resource-tracker.nm.ip-hostname-check",
    ),
    guard("a limit on RPC connections below its own", Only(&["0"]), "ipc.server.max.connections"),
    honoured(
        A_MANAGER,
        "hadoop.security.authentication hadoop.security.authorization hadoop.rpc.protection
         yarn.http.policy yarn.acl.enable yarn.acl.reservation-enable yarn.admin.acl
         yarn.webapp.enable-rest-app-submissions yarn.webapp.filter-entity-list-by-user
         yarn.resourcemanager.webapp.ui-actions.enabled yarn.webapp.ui-actions.enabled
         hadoop.http.authentication.simple.anonymous.allowed hadoop.http.staticuser.user
         hadoop.security.groups.cache.secs hadoop.user.group.static.mapping.overrides
         hadoop.security.secret-manager.key-generator.algorithm
         hadoop.security.secret-manager.key-length
         yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs
         yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs
         yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs
         yarn.resourcemanager.nodes.include-path yarn.resourcemanager.nodes.exclude-path
         yarn.resourcemanager.application.max-tags yarn.resourcemanager.application.max-tag.length
         ipc.maximum.data.length warpline.unenforced warpline.server.allowed-hosts
         warpline.server.proxy-hosts warpline.history.max-output",
    ),
    honoured(
        "a name, and then users, groups or hosts",
        "hadoop.proxyuser.* yarn.resourcemanager.proxyuser.*",
    ),
    honoured(
        A_MANAGER,
        "yarn.resourcemanager.hostname yarn.resourcemanager.bind-host yarn.resourcemanager.address
         yarn.resourcemanager.scheduler.address yarn.resourcemanager.resource-tracker.address
         yarn.resourcemanager.admin.address yarn.resourcemanager.webapp.address
         yarn.resourcemanager.webapp.https.address yarn.resourcemanager.ha.enabled
         yarn.resourcemanager.ha.rm-ids yarn.resourcemanager.ha.id yarn.web-proxy.address",
    ),
    honoured(
        "yarn.resourcemanager.ha.enabled, and its id in rm-ids",
        "yarn.resourcemanager.hostname.* yarn.resourcemanager.bind-host.*
         yarn.resourcemanager.address.* yarn.resourcemanager.scheduler.address.*
         yarn.resourcemanager.resource-tracker.address.* yarn.resourcemanager.admin.address.*
         yarn.resourcemanager.webapp.address.* yarn.resourcemanager.webapp.https.address.*",
    ),
    honoured(
        "yarn.resourcemanager.ha.enabled, and ZooKeeper's address",
        "hadoop.zk.address yarn.resourcemanager.zk-address hadoop.zk.timeout-ms hadoop.zk.auth
         hadoop.zk.acl yarn.resourcemanager.zk-client-ssl.enabled
         yarn.resourcemanager.ha.automatic-failover.zk-base-path
         yarn.resourcemanager.zk-state-store.parent-path warpline.failover.log-path
         warpline.failover.tls-authority warpline.failover.tls-certificate warpline.failover.tls-key",
    ),
    honoured(
        A_MANAGER,
        "yarn.resourcemanager.scheduler.class yarn.scheduler.minimum-allocation-mb
         yarn.scheduler.minimum-allocation-vcores yarn.scheduler.maximum-allocation-mb
         yarn.scheduler.maximum-allocation-vcores yarn.resource-types
         yarn.resourcemanager.am.max-attempts yarn.resourcemanager.am.global.max-attempts
         yarn.am.liveness-monitor.expiry-interval-ms yarn.nm.liveness-monitor.expiry-interval-ms
         yarn.resourcemanager.rm.container-allocation.expiry-interval-ms
         yarn.resourcemanager.nodemanagers.heartbeat-interval-ms
         yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms
         yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs
         yarn.resourcemanager.max-completed-applications
         yarn.resourcemanager.state-store.max-completed-applications
         yarn.app.attempt.diagnostics.limit.kc yarn.cluster.max-application-priority
         yarn.node-labels.exclusive-enforced-partitions yarn.log-aggregation-enable
         yarn.log-aggregation-status.time-out.ms
         yarn.resourcemanager.application-tag-based-placement.enable
         yarn.resourcemanager.application-tag-based-placement.username.whitelist
         yarn.resourcemanager.reservation-system.enable
         yarn.resourcemanager.reservation-system.class
         yarn.resourcemanager.reservation-system.plan.follower
         yarn.resourcemanager.reservation-system.planfollower.time-step
         yarn.resourcemanager.reservation-system.max-periodicity
         yarn.resourcemanager.reservation-system.smoothness-factor
         yarn.resourcemanager.reservation-system.favor-early-allocation
         net.topology.node.switch.mapping.impl yarn.node-labels.configuration-type",
    ),
    honoured("a type that yarn.resource-types lists, and a setting of it", "yarn.resource-types.*"),
    honoured(
        A_MANAGER,
        "yarn.resourcemanager.node-labels.am.default-node-label-expression
         yarn.node-labels.am.default-node-label-expression warpline.short-queue-names
         yarn.resourcemanager.auto-update.containers yarn.resource.dynamic.nodes
         yarn.resourcemanager.placement-constraints.handler
         yarn.resourcemanager.resource-profiles.enabled",
    ),
    honoured("the placement-processor handler", "yarn.resourcemanager.placement-constraints.retry-attempts"),
    honoured(
        "yarn.resourcemanager.resource-profiles.enabled",
        "yarn.resourcemanager.resource-profiles.source-file",
    ),
    honoured("a node that yarn.resource.dynamic.nodes lists", "yarn.resource.dynamic.*"),
    honoured("ScriptBasedMapping", "net.topology.script.file.name"),
    honoured("TableMapping", "net.topology.table.file.name"),
    honoured(
        "the capacity scheduler",
        "yarn.scheduler.capacity.resource-calculator yarn.scheduler.capacity.node-locality-delay
         yarn.scheduler.capacity.rack-locality-additional-delay
         yarn.scheduler.capacity.rack-locality-full-reset
         yarn.scheduler.capacity.per-node-heartbeat.maximum-container-assignments
         yarn.scheduler.capacity.max-parallel-apps yarn.scheduler.capacity.user.max-parallel-apps
         yarn.scheduler.capacity.user.*.max-parallel-apps
         yarn.scheduler.capacity.maximum-applications
         yarn.scheduler.capacity.global-queue-max-application
         yarn.scheduler.capacity.maximum-am-resource-percent
         yarn.scheduler.capacity.minimum-user-limit-percent
         yarn.scheduler.capacity.user-limit-factor yarn.scheduler.capacity.legacy-queue-mode.enabled
         yarn.scheduler.capacity.queue-mappings
         yarn.scheduler.capacity.queue-mappings-override.enable
         yarn.scheduler.capacity.mapping-rule-format yarn.scheduler.capacity.mapping-rule-json
         yarn.scheduler.capacity.mapping-rule-json-file
         yarn.scheduler.queue-placement-rules.app-name
         yarn.scheduler.capacity.workflow-priority-mappings
         yarn.scheduler.capacity.workflow-priority-mappings-override.enable
         yarn.workflow-id.tag-prefix
         yarn.scheduler.capacity.ordering-policy.priority-utilization.underutilized-preemption.enabled
         yarn.scheduler.capacity.ordering-policy.priority-utilization.underutilized-preemption.reserved-container-delay-ms
         yarn.resourcemanager.scheduler.monitor.enable
         yarn.resourcemanager.scheduler.monitor.policies
         yarn.resourcemanager.monitor.capacity.preemption.observe_only
         yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval
         yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill
         yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round
         yarn.resourcemanager.monitor.capacity.preemption.max_ignored_over_capacity
         yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor
         yarn.resourcemanager.monitor.capacity.preemption.preemption-to-balance-queue-after-satisfied.enabled
         yarn.resourcemanager.monitor.capacity.preemption.preemption-to-balance-queue-after-satisfied.max-wait-before-kill
         yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.enabled
         yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.minimum-threshold
         yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.max-allowable-limit
         yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.preemption-order-policy",
    ),
    honoured(
        "a queue that creates others by auto-queue-creation-v2",
        "yarn.scheduler.capacity.auto-queue-creation-v2.queue-expiration-time
         yarn.scheduler.capacity.auto-queue-creation-v2.maximum-queue-depth",
    ),
    honoured("the path of a queue, and a key of it", "yarn.scheduler.capacity.root.*"),
    honoured(
        "the fair scheduler",
        "yarn.scheduler.fair.allocation.file yarn.scheduler.fair.allow-undeclared-pools
         yarn.scheduler.fair.user-as-default-queue yarn.scheduler.fair.preemption
         yarn.scheduler.fair.preemption.cluster-utilization-threshold
         yarn.scheduler.fair.waitTimeBeforeKill yarn.scheduler.fair.am.preemption
         yarn.scheduler.fair.sizebasedweight yarn.scheduler.fair.update-interval-ms
         yarn.scheduler.fair.reservable-nodes yarn.scheduler.fair.locality.threshold.node
         yarn.scheduler.fair.locality.threshold.rack
         yarn.scheduler.fair.continuous-scheduling-enabled yarn.scheduler.fair.assignmultiple
         yarn.scheduler.fair.dynamic.max.assign yarn.scheduler.fair.max.assign
         yarn.scheduler.increment-allocation-mb yarn.scheduler.increment-allocation-vcores",
    ),
    honoured(
        "continuous-scheduling-enabled, as on Hadoop",
        "yarn.scheduler.fair.locality-delay-node-ms yarn.scheduler.fair.locality-delay-rack-ms",
    ),
    honoured(
        "the full name of a leaf in the allocation file at its end",
        "yarn.scheduler.fair.am.preemption.*",
    ),
    honoured(
        "yarn.resourcemanager.recovery.enabled, and the store that it is for",
        "yarn.resourcemanager.recovery.enabled yarn.resourcemanager.store.class
         yarn.resourcemanager.fs.state-store.uri yarn.resourcemanager.zk-appid-node.split-index
         warpline.failover.mirror",
    ),
    companion(
        "Kerberos",
        "yarn.resourcemanager.principal yarn.resourcemanager.keytab yarn.nodemanager.principal
         hadoop.security.auth_to_local hadoop.security.auth_to_local.mechanism
         hadoop.http.authentication.kerberos.principal hadoop.http.authentication.kerberos.keytab
         hadoop.http.authentication.kerberos.endpoint.whitelist
         hadoop.http.authentication.token.validity hadoop.http.authentication.signature.secret.file
         yarn.resourcemanager.webapp.spnego-* yarn.resourcemanager.delegation.token.renew-interval
         yarn.resourcemanager.delegation.token.max-lifetime
         yarn.resourcemanager.delegation.key.update-interval
         yarn.resourcemanager.delegation-token.always-cancel
         yarn.resourcemanager.delegation-token-renewer.thread-timeout
         yarn.resourcemanager.proxy-user-privileges.enabled
         yarn.resourcemanager.system-credentials.valid-time-remaining
         hadoop.security.token.service.use_ip hadoop.security.key.provider.path
         dfs.encryption.key.provider.uri dfs.namenode.kerberos.principal
         dfs.namenode.kerberos.principal.pattern dfs.ha.namenodes.* dfs.namenode.rpc-address.*
         yarn.timeline-service.hostname yarn.timeline-service.webapp.address
         warpline.renewal.plain-servers",
    ),
    companion(
        "ZooKeeper's address",
        "yarn.resourcemanager.cluster-id hadoop.zk.kerberos.principal hadoop.zk.kerberos.keytab
         hadoop.zk.server.principal",
    ),
    companion(
        "hadoop.security.authorization",
        "security.*.acl security.*.acl.blocked security.*.hosts security.*.hosts.blocked",
    ),
    companion(
        "HTTPS_ONLY",
        "hadoop.ssl.server.conf hadoop.ssl.client.conf ssl.server.keystore.location
         ssl.server.keystore.password ssl.server.keystore.keypassword
         ssl.client.truststore.location ssl.client.truststore.password",
    ),
    companion(
        "LdapGroupsMapping or CompositeGroupsMapping",
        "hadoop.security.group.mapping.ldap.* hadoop.security.group.mapping.provider*",
    ),
    ignored(
        "Warpline always keeps its state in its data folder, and recovers from there",
        "yarn.resourcemanager.work-preserving-recovery.enabled=true
         yarn.resourcemanager.zk-* yarn.resourcemanager.fs.state-store.*
         yarn.resourcemanager.leveldb-state-store.* yarn.resourcemanager.fail-fast
         yarn.fail-fast=false yarn.scheduler.capacity.application.fail-fast=false
         yarn.resourcemanager.epoch yarn.resourcemanager.epoch.range",
    ),
    ignored(
        "failover is always automatic, by the lock of Hadoop's default elector",
        "yarn.resourcemanager.ha.automatic-failover.*=true yarn.resourcemanager.ha.failover-controller.*
         yarn.resourcemanager.ha.curator-leader-elector.enabled=false",
    ),
    ignored(
        "labels carry over only from a manager that Warpline stood by for; otherwise add them again with `yarn rmadmin`",
        "yarn.node-labels.fs-store.* yarn.resourcemanager.nodestore-rootdir.*",
    ),
    ignored(
        "labels are always on, and come from administrators or from the nodes themselves",
        "yarn.node-labels.enabled=true|false yarn.resourcemanager.node-labels.provider
         yarn.resourcemanager.node-labels.provider.*",
    ),
    ignored(
        "a master never borrows room under another label",
        "yarn.resourcemanager.node-labels.am.* yarn.node-labels.am.*",
    ),
    ignored(
        "queues are read from the folder, and each change is kept as a version in the data folder",
        "yarn.scheduler.configuration.leveldb-store.* yarn.scheduler.configuration.zk-store.*
         yarn.scheduler.configuration.fs.path yarn.scheduler.configuration.max.version
         yarn.scheduler.configuration.store.max-logs
         yarn.resourcemanager.configuration.file-system-based-store",
    ),
    ignored(
        "Warpline grants as soon as there is room, and spreads containers over all nodes",
        "yarn.scheduler.capacity.schedule-asynchronously.enable=true
         yarn.scheduler.capacity.schedule-asynchronously.*
         yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments=1
         yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled=true
         yarn.scheduler.capacity.multi-node-*
         yarn.scheduler.fair.continuous-scheduling-sleep-ms
         yarn.scheduler.app-placement-allocator.class yarn.scheduler.include-port-in-node-name=false
         yarn.resourcemanager.scheduler.autocorrect.container.allocation=false",
    ),
    ignored(
        "Warpline holds a node only when a smaller ask is about to overtake",
        "yarn.scheduler.capacity.reservations-continue-look-all-nodes=true
         yarn.scheduler.capacity.skip-allocate-on-nodes-with-reserved-containers
         yarn.scheduler.reservation-threshold.increment-multiple",
    ),
    ignored(
        "Warpline preempts only where a waiting container will then fit, and keeps the room for it",
        "yarn.scheduler.capacity.lazy-preemption-enabled=false
         yarn.scheduler.capacity.ordering-policy.priority-utilization.underutilized-preemption.allow-move-reservation
         yarn.resourcemanager.monitor.capacity.preemption.additional_res_balance_based_on_reserved_containers
         yarn.resourcemanager.monitor.capacity.preemption.select_based_on_reserved_containers
         yarn.resourcemanager.monitor.capacity.preemption.conservative-drf
         yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.conservative-drf
         yarn.scheduler.fair.waitTimeBeforeNextStarvationCheck",
    ),
    ignored(
        "Warpline acts on such changes as they happen",
        "yarn.scheduler.capacity.queue.auto.refresh.monitoring-interval
         yarn.resourcemanager.monitor.capacity.queue-management.*
         yarn.resourcemanager.decommissioning-nodes-watcher.poll-interval-secs",
    ),
    ignored(
        "only the expiry interval counts",
        "yarn.resourcemanager.container.liveness-monitor.interval-ms
         yarn.resourcemanager.amliveliness-monitor.interval-ms
         yarn.resourcemanager.nm.liveness-monitor.interval-ms",
    ),
    ignored(
        "heartbeats have one interval, and a node that misses three gets no new containers",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-scaling-enable=false
         yarn.resourcemanager.nodemanagers.heartbeat-interval-min-ms
         yarn.resourcemanager.nodemanagers.heartbeat-interval-max-ms
         yarn.resourcemanager.nodemanagers.heartbeat-interval-speedup-factor
         yarn.resourcemanager.nodemanagers.heartbeat-interval-slowdown-factor
         yarn.scheduler.skip.node.multiplier",
    ),
    ignored(
        "a master's next attempt prefers other nodes, and a start is tried for 15 s",
        "yarn.resourcemanager.am-scheduling.* yarn.resourcemanager.nodemanager-connect-retries",
    ),
    ignored(
        "nodes are listed from their first registration on, under the address that their name had then",
        "yarn.resourcemanager.node-removal-untracked.*
         yarn.resourcemanager.enable-node-untracked-without-include-path=false
         yarn.resourcemanager.enable-tracking-for-unregistered-nodes=false
         yarn.resourcemanager.node-ip-cache.expiry-interval-secs",
    ),
    ignored(
        "Warpline sizes its own threads",
        "yarn.resourcemanager.client.thread-count yarn.resourcemanager.admin.client.thread-count
         yarn.resourcemanager.scheduler.client.thread-count
         yarn.resourcemanager.resource-tracker.client.thread-count
         yarn.resourcemanager.amlauncher.thread-count
         yarn.resourcemanager.history-writer.multi-threaded-dispatcher.pool-size",
    ),
    ignored(
        "Warpline publishes nothing to a timeline server",
        "yarn.system-metrics-publisher.enabled=false yarn.rm.system-metrics-publisher.*
         yarn.resourcemanager.system-metrics-publisher.*",
    ),
    ignored("there is no federation", "yarn.federation.enabled=false"),
    ignored(
        "there are no opportunistic containers",
        "yarn.resourcemanager.opportunistic-container-allocation.enabled=false
         yarn.resourcemanager.opportunistic* yarn.resourcemanager.nm-container-queuing.*",
    ),
    ignored("there are no YARN Services", "yarn.webapp.api-service.enable=false"),
    ignored("the scheduler itself meets placement constraints", "yarn.resourcemanager.placement-constraints.*"),
    ignored(
        "attributes carry over only from a manager that Warpline stood by for; otherwise set them again with `yarn nodeattributes`",
        "yarn.node-attribute.fs-store.*",
    ),
    ignored(
        "tags are always kept in lower case",
        "yarn.resourcemanager.application-tag-based-placement.force-lowercase=true",
    ),
    ignored(
        "the reasons for waits, and figures by user, are always kept",
        "yarn.resourcemanager.activities-manager.* yarn.resourcemanager.metrics.runtime.buckets
         yarn.scheduler.capacity.user-metrics.enable=true
         yarn.resourcemanager.max-log-aggregation-diagnostics-in-memory",
    ),
    ignored(
        "no other site's page may read from the server",
        "yarn.resourcemanager.webapp.cross-origin.enabled=false",
    ),
    ignored(
        "the proxy waits 10 s for a connection, and 60 s for a reply",
        "yarn.resourcemanager.proxy.timeout.enabled=true
         yarn.resourcemanager.proxy.connection.timeout=60000",
    ),
    ignored(
        "Warpline runs no Java",
        "yarn.resourcemanager.invariant-checker.* yarn.http.rmwebapp.* yarn.tracking.url.generator",
    ),
    harmless(
        "They count only together with a guard above",
        "yarn.resourcemanager.webapp.rest-csrf.custom-header
         yarn.resourcemanager.webapp.rest-csrf.methods-to-ignore
         yarn.resourcemanager.webapp.rest-csrf.browser-useragents-regex
         yarn.resourcemanager.submission-preprocessor.file-* hadoop.http.authentication.ldap.*
         hadoop.http.authentication.multi-scheme-auth-handler.*",
    ),
    harmless(
        "They tune Java's logins, timers, cookies and TLS, for which Warpline has its own ways",
        "yarn.resourcemanager.principal.pattern
         yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled
         yarn.resourcemanager.delegation.* yarn.resourcemanager.delegation-token.*
         yarn.resourcemanager.delegation-token-renewer.*
         yarn.resourcemanager.delayed.delegation-token.* hadoop.kerberos.*
         hadoop.security.kerberos.* hadoop.security.service.user.name.key hadoop.security.dns.*
         hadoop.security.credential.* hadoop.security.credstore.*
         hadoop.http.authentication.kerberos.* hadoop.http.authentication.token.*
         hadoop.http.authentication.signature.* hadoop.http.authentication.signer.*
         hadoop.http.authentication.cookie.* hadoop.ssl.* hadoop.http.sni.host.check.enabled ssl.*",
    ),
    harmless(
        "No other site may frame the pages or read from the server, whatever these say",
        "yarn.webapp.xfs-filter.enabled yarn.resourcemanager.webapp.xfs-filter.*
         hadoop.http.cross-origin.*",
    ),
    harmless(
        "They are about Hadoop's own pages and servlets, which Warpline does not have",
        "yarn.webapp.ui1.* yarn.webapp.ui2.* yarn.webapp.scheduler-ui.*
         yarn.webapp.filter-invalid-xml-chars yarn.apps.cache.*
         hadoop.http.logs.enabled hadoop.jetty.logs.serve.aliases
         hadoop.security.sensitive-config-keys",
    ),
    harmless(
        "Warpline has its own metrics and audit log, which are always on",
        "hadoop.prometheus.endpoint.enabled hadoop.http.metrics.enabled hadoop.http.jmx.*
         hadoop.metrics.* rpc.metrics.* hadoop.user.group.metrics.* hadoop.caller.context.*
         hadoop.htrace.*",
    ),
    harmless(
        "Warpline has its own limits on requests and its own answer to overload",
        "hadoop.http.idle_timeout.ms hadoop.http.max.* hadoop.http.socket.backlog.size
         hadoop.http.acceptor.count hadoop.http.selector.count hadoop.http.temp.dir
         ipc.server.handler.queue.size ipc.server.listen.queue.size ipc.server.log.*
         ipc.server.max.response.size ipc.server.metrics.* ipc.server.purge.interval
         ipc.server.read.* ipc.server.reuseaddr ipc.server.tcpnodelay ipc.*backoff.enable ipc.*.impl
         ipc.*callqueue.overflow.trigger.failover ipc.*.weights ipc.*.scheduler.priority.levels
         ipc.*.period-ms ipc.*.decay-factor ipc.*.thresholds ipc.*.responsetime.enable
         ipc.*.top.user.count ipc.*.service-users ipc.*.lockshared ipc.*.lockexclusive
         ipc.*.lockfree ipc.*.weighted-cost.handler ipc.*.weighted-cost.response yarn.dispatcher.*
         yarn.resourcemanager.application-timeouts.monitor.interval-ms",
    ),
    harmless(
        "Names and groups are looked up through the operating system",
        "hadoop.security.groups.negative-cache.secs hadoop.security.groups.cache.warn.after.ms
         hadoop.security.groups.cache.background.* hadoop.security.groups.shell.command.timeout
         hadoop.security.uid.cache.secs hadoop.workaround.non.threadsafe.getpwuid
         hadoop.security.resolver.impl hadoop.domainname.resolver.impl
         hadoop.security.hostname.cache.* net.topology.impl
         net.topology.configured.node.mapping net.topology.dependency.script.file.name",
    ),
    harmless("The script is given one host at a time", "net.topology.script.number.args"),
    harmless(
        "They tune Hadoop's own clients of its stores",
        "hadoop.zk.* yarn.fs-store.file.replication",
    ),
    harmless(
        "They are about Hadoop's process, or its tools",
        "hadoop.common.configuration.version hadoop.tmp.dir hadoop.service.shutdown.timeout
         hadoop.system.tags hadoop.custom.tags hadoop.tags.* yarn.ipc.record.factory.class
         yarn.scheduler.fair.migration.mode yarn.scheduler.fair.no-terminal-rule.check",
    ),
    elsewhere(
        "NodeManagers, and the tools that read their logs",
        "yarn.nodemanager.* yarn.log-aggregation.* yarn.log.server.* yarn.app.container.log.*",
    ),
    elsewhere(
        "Clients and masters",
        "yarn.client.* yarn.resourcemanager.connect.* yarn.application.classpath
         yarn.app.mapreduce.* yarn.intermediate-data-encryption.enable yarn.ipc.client.factory.class
         mapreduce.* ipc.client.* ipc.ping.interval ipc.maximum.response.length
         hadoop.rpc.socket.factory.* hadoop.socks.server hadoop.token.files hadoop.tokens
         hadoop.shell.*",
    ),
    elsewhere(
        "A separate web proxy",
        "yarn.web-proxy.bind-host yarn.web-proxy.principal yarn.web-proxy.keytab",
    ),
    elsewhere(
        "The timeline server, the shared cache, federation's routers, the registry, and test clusters",
        "yarn.timeline-service.* yarn.sharedcache.* yarn.router.* yarn.federation.*
         yarn.registry.class hadoop.registry.* yarn.is.minicluster yarn.minicluster.*",
    ),
    elsewhere(
        "File systems, their failover controllers and key servers, and file formats",
        "fs.* dfs.* adl.* file.* ftp.* nfs.* ha.* io.* seq.* tfile.* hadoop.util.hash.type
         hadoop.security.crypto.* hadoop.security.key.* hadoop.security.kms.*
         hadoop.security.openssl.* hadoop.security.random.* hadoop.security.secure.random.impl
         hadoop.security.java.secure.random.algorithm",
    ),
];

const A_MANAGER: &str = "the manager's site files";

const fn guard(asks_for: &'static str, unless: Only, keys: &'static str) -> Row {
    Row { class: Class::Guard { asks_for, unless }, keys }
}

const fn honoured(needs: &'static str, keys: &'static str) -> Row {
    Row { class: Class::Honoured { needs }, keys }
}

const fn companion(of: &'static str, keys: &'static str) -> Row {
    Row { class: Class::Companion { of }, keys }
}

const fn ignored(instead: &'static str, keys: &'static str) -> Row {
    Row { class: Class::Ignored { instead }, keys }
}

const fn harmless(why: &'static str, keys: &'static str) -> Row {
    Row { class: Class::Harmless { why }, keys }
}

const fn elsewhere(reader: &'static str, keys: &'static str) -> Row {
    Row { class: Class::Elsewhere { reader }, keys }
}
