import java.security.PrivilegedExceptionAction;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainerRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.NodeAttribute;
import org.apache.hadoop.yarn.api.records.NodeAttributeType;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeLabel;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceOption;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocol;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.ServerRMProxy;
import org.apache.hadoop.yarn.server.api.protocolrecords.AddToClusterNodeLabelsRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.AttributeMappingOperationType;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeToAttributes;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodesToAttributesMappingRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.ReplaceLabelsOnNodeRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.UpdateNodeResourceRequest;
import org.apache.hadoop.yarn.server.utils.BuilderUtils;

/** Plays a scenario's steps against a manager, through its RPC ports alone. */
final class Stage implements AutoCloseable {
  private static final int TICK_MS = 10;
  private static final int QUIET_TICKS = 20;
  private static final int PREEMPTION_QUIET_TICKS = 200;
  private static final long PATIENCE_MS = 90_000;

  private final Configuration conf;
  private final ResourceTracker tracker;
  private final ResourceManagerAdministrationProtocol admin;
  private final Map<String, ApplicationClientProtocol> clients = new HashMap<>();
  private final Map<NodeId, SimulatedNode> nodes = new LinkedHashMap<>();
  private final Map<String, SimulatedMaster> masters = new LinkedHashMap<>();
  private final StringBuilder outcome = new StringBuilder();

  Stage(Configuration conf) throws Exception {
    this.conf = conf;
    tracker = ServerRMProxy.createRMProxy(conf, ResourceTracker.class);
    admin = ClientRMProxy.createRMProxy(conf, ResourceManagerAdministrationProtocol.class);
  }

  String play(Scenario scenario) throws Exception {
    for (String[] step : scenario.steps) {
      switch (step[0]) {
        case "label" -> admin.addToClusterNodeLabels(AddToClusterNodeLabelsRequest.newInstance(
            List.of(NodeLabel.newInstance(step[1], step[2].equals("exclusive")))));
        case "node" -> addNode(step);
        case "attribute" -> admin.mapAttributesToNodes(NodesToAttributesMappingRequest.newInstance(
            AttributeMappingOperationType.ADD, List.of(NodeToAttributes.newInstance(node(step[1]).getHost(),
                List.of(attribute(NodeAttribute.PREFIX_CENTRALIZED, step[2])))), true));
        case "shrink" -> admin.updateNodeResource(UpdateNodeResourceRequest.newInstance(Map.of(node(step[1]),
            ResourceOption.newInstance(size(step[2]), Integer.parseInt(option(step, "timeout", "-1"))))));
        case "submit" -> submit(step);
        case "want" -> masters.get(step[1])
            .want(Integer.parseInt(step[2]), size(step[3]), option(step, "label", null));
        case "place" -> masters.get(step[1]).placements
            .place(Integer.parseInt(step[2]), size(step[3]), step[4], step[5]);
        case "resize" -> masters.get(step[1]).placements
            .resize(Integer.parseInt(step[2]), size(step[3]), option(step, "version", null));
        case "show" -> {
          settle(QUIET_TICKS);
          outcome.append("  " + step[1] + " " + masters.get(step[1]).placements.show(step[2]) + "\n");
        }
        case "kill" -> kill(masters.get(step[1]));
        case "turnover" -> turnOver();
        case "preempt" -> settle(PREEMPTION_QUIET_TICKS);
        case "report" -> report();
        default -> throw new IllegalArgumentException("unknown step " + step[0]);
      }
      settle(QUIET_TICKS);
    }
    return outcome.toString();
  }

  private static Resource size(String text) {
    String[] parts = text.split(",");
    return Resource.newInstance(Long.parseLong(parts[0]), Integer.parseInt(parts[1]));
  }

  private static String option(String[] step, String name, String otherwise) {
    for (String word : step) {
      if (word.startsWith(name + "=")) {
        return word.substring(name.length() + 1);
      }
    }
    return otherwise;
  }

  private ApplicationClientProtocol client(String user) throws Exception {
    if (!clients.containsKey(user)) {
      clients.put(user, UserGroupInformation.createRemoteUser(user).doAs(
          (PrivilegedExceptionAction<ApplicationClientProtocol>) () ->
              ClientRMProxy.createRMProxy(conf, ApplicationClientProtocol.class)));
    }
    return clients.get(user);
  }

  private NodeId node(String number) {
    return List.copyOf(nodes.keySet()).get(Integer.parseInt(number) - 1);
  }

  private static NodeAttribute attribute(String prefix, String text) {
    return NodeAttribute.newInstance(prefix, text.split("=")[0], NodeAttributeType.STRING, text.split("=")[1]);
  }

  private void addNode(String[] step) throws Exception {
    String label = option(step, "label", null);
    Set<NodeAttribute> own = Stream.of(step).skip(2).filter(it -> !it.startsWith("label="))
        .map(it -> attribute(NodeAttribute.PREFIX_DISTRIBUTED, it)).collect(Collectors.toSet());
    SimulatedNode node = new SimulatedNode(conf, tracker, Scenario.host(nodes.size() + 1), size(step[1]), own);
    nodes.put(node.id, node);
    if (label != null) {
      settle(QUIET_TICKS);
      admin.replaceLabelsOnNode(ReplaceLabelsOnNodeRequest.newInstance(Map.of(node.id, Set.of(label))));
    }
  }

  private void submit(String[] step) throws Exception {
    String user = step[2];
    ApplicationId id =
        client(user).getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    ContainerLaunchContext launch =
        ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of("true"), null, null, Map.of());
    ApplicationSubmissionContext context = ApplicationSubmissionContext.newInstance(id, step[1], step[3],
        null, launch, false, true, 1, size(option(step, "master", "1024,1")));
    context.setNodeLabelExpression(option(step, "label", null));
    String on = option(step, "on", null);
    if (on != null) {
      context.setAMContainerResourceRequests(on.startsWith("/")
          ? Submit.tiedTo(null, on, context.getResource())
          : Submit.tiedTo(node(on).getHost(), Scenario.rack(Integer.parseInt(on)), context.getResource()));
    }
    String tag = option(step, "tag", null);
    if (tag != null) {
      context.setApplicationTags(Set.of(tag));
    }
    String priority = option(step, "priority", null);
    if (priority != null) {
      context.setPriority(Priority.newInstance(Integer.parseInt(priority)));
    }
    SimulatedMaster master = new SimulatedMaster(id, user);
    masters.put(step[1], master);
    try {
      client(user).submitApplication(SubmitApplicationRequest.newInstance(context));
    } catch (YarnException refusal) {
      master.refused = true;
      return;
    }
    long deadline = System.currentTimeMillis() + PATIENCE_MS;
    while (reportOn(master).getYarnApplicationState().compareTo(YarnApplicationState.ACCEPTED) < 0) {
      tick(deadline);
    }
    master.refused = reportOn(master).getYarnApplicationState() == YarnApplicationState.FAILED;
  }

  private ApplicationReport reportOn(SimulatedMaster master) throws Exception {
    return client(master.user)
        .getApplicationReport(GetApplicationReportRequest.newInstance(master.id)).getApplicationReport();
  }

  private void kill(SimulatedMaster master) throws Exception {
    master.close();
    master.killed = true;
    master.tasks.clear();
    KillApplicationRequest request = KillApplicationRequest.newInstance(master.id);
    long deadline = System.currentTimeMillis() + PATIENCE_MS;
    while (!client(master.user).forceKillApplication(request).getIsKillCompleted()) {
      tick(deadline);
    }
  }

  /** Ends every task that runs now, one at a time, so that each one's room is handed out afresh. */
  private void turnOver() throws Exception {
    for (SimulatedMaster master : masters.values()) {
      for (int left = master.tasks.size(); left > 0 && !master.tasks.isEmpty(); left--) {
        master.replaceOldestTask(nodes);
        long deadline = System.currentTimeMillis() + PATIENCE_MS;
        int idle = 0;
        while (idle < QUIET_TICKS && !tick(deadline)) {
          idle++;
        }
      }
    }
  }

  private void settle(int quietTicks) throws Exception {
    long deadline = System.currentTimeMillis() + PATIENCE_MS;
    for (int quiet = 0; quiet < quietTicks; ) {
      quiet = tick(deadline) ? 0 : quiet + 1;
    }
  }

  /** One heartbeat from every node and master. Says whether anything moved. */
  private boolean tick(long deadline) throws Exception {
    if (System.currentTimeMillis() > deadline) {
      throw new IllegalStateException("the manager did not settle");
    }
    Thread.sleep(TICK_MS);
    boolean changed = false;
    for (SimulatedNode node : nodes.values()) {
      node.heartbeat();
      for (StartContainerRequest launch; (launch = node.launches.poll()) != null; changed = true) {
        startMaster(node, launch);
      }
    }
    for (SimulatedMaster master : masters.values()) {
      changed |= master.isRunning() && master.allocate(nodes);
    }
    return changed;
  }

  private void startMaster(SimulatedNode node, StartContainerRequest launch) throws Exception {
    ContainerId container = BuilderUtils.newContainerTokenIdentifier(launch.getContainerToken()).getContainerID();
    node.run(container);
    // Hadoop refuses a registration that overtakes its own record of the launch.
    Thread.sleep(10L * TICK_MS);
    for (SimulatedMaster master : masters.values()) {
      if (master.id.equals(container.getApplicationAttemptId().getApplicationId())) {
        master.placements.masterNode = node.id;
        master.register(conf, launch.getContainerLaunchContext().getTokens());
      }
    }
  }

  private void report() throws Exception {
    settle(2 * QUIET_TICKS);
    StringBuilder line = new StringBuilder();
    for (Map.Entry<String, SimulatedMaster> entry : masters.entrySet()) {
      SimulatedMaster master = entry.getValue();
      if (master.killed) {
        continue;
      }
      line.append(line.isEmpty() ? "  " : "; ").append(entry.getKey());
      if (master.refused) {
        line.append(" refused");
      } else {
        line.append(" in ").append(reportOn(master).getQueue());
        line.append(master.isRunning() ? " runs " + master.tasks.size() : " waits");
      }
    }
    outcome.append(line).append('\n');
  }

  @Override
  public void close() {
    masters.values().forEach(SimulatedMaster::close);
    clients.values().forEach(RPC::stopProxy);
    nodes.values().forEach(SimulatedNode::close);
    RPC.stopProxy(admin);
    RPC.stopProxy(tracker);
  }
}
