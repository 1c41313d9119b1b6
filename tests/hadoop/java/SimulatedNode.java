import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainerRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StartContainersResponse;
import org.apache.hadoop.yarn.api.protocolrecords.StopContainersRequest;
import org.apache.hadoop.yarn.api.protocolrecords.StopContainersResponse;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeAttribute;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatResponse;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerResponse;
import org.apache.hadoop.yarn.server.api.records.MasterKey;
import org.apache.hadoop.yarn.server.api.records.NodeHealthStatus;
import org.apache.hadoop.yarn.server.api.records.NodeStatus;
import org.apache.hadoop.yarn.server.security.BaseNMTokenSecretManager;
import org.apache.hadoop.yarn.server.security.MasterKeyData;

/** A node that accepts launches and reports containers, but runs nothing. */
final class SimulatedNode implements AutoCloseable {
  final NodeId id;
  /** Masters that the manager has launched here and that have not yet registered. */
  final Queue<StartContainerRequest> launches = new ConcurrentLinkedQueue<>();
  private final Map<ContainerId, ContainerState> containers = new LinkedHashMap<>();
  private final ResourceTracker tracker;
  private final Server server;
  private final MasterKey containerKey;
  private final MasterKey nodeKey;
  /** Whether it stops what it is told to. */
  volatile boolean obeys = true;
  private int responseId;

  private static final class Secrets extends BaseNMTokenSecretManager {
    void use(MasterKey key) {
      currentMasterKey = new MasterKeyData(key, createSecretKey(key.getBytes().array()));
    }
  }

  SimulatedNode(Configuration conf, ResourceTracker tracker, String host, Resource size)
      throws IOException, YarnException {
    this(conf, tracker, host, size, null);
  }

  SimulatedNode(Configuration conf, ResourceTracker tracker, String host, Resource size, Set<NodeAttribute> attributes)
      throws IOException, YarnException {
    this.tracker = tracker;
    Secrets secrets = new Secrets();
    Object handler = Proxy.newProxyInstance(getClass().getClassLoader(),
        new Class<?>[] {ContainerManagementProtocol.class}, (self, method, args) -> answer(args[0]));
    server = YarnRPC.create(conf).getServer(ContainerManagementProtocol.class, handler,
        new InetSocketAddress(host, 0), conf, secrets, 1);
    id = NodeId.newInstance(host, server.getPort());
    RegisterNodeManagerResponse reply = tracker.registerNodeManager(
        RegisterNodeManagerRequest.newInstance(id, 0, size, "3.5.0", List.of(), List.of(), null, null, attributes, null));
    containerKey = reply.getContainerTokenMasterKey();
    nodeKey = reply.getNMTokenMasterKey();
    secrets.use(nodeKey);
    server.start();
  }

  private Object answer(Object request) {
    if (request instanceof StartContainersRequest start) {
      launches.addAll(start.getStartContainerRequests());
      return StartContainersResponse.newInstance(Map.of(), List.of(), Map.of());
    }
    List<ContainerId> stopped = ((StopContainersRequest) request).getContainerIds();
    stopped.forEach(this::end);
    return StopContainersResponse.newInstance(stopped, Map.of());
  }

  synchronized void run(ContainerId container) {
    containers.put(container, ContainerState.RUNNING);
  }

  synchronized void end(ContainerId container) {
    if (obeys) {
      containers.replace(container, ContainerState.COMPLETE);
    }
  }

  private synchronized List<ContainerStatus> report() {
    List<ContainerStatus> statuses = new ArrayList<>();
    containers.forEach((container, state) ->
        statuses.add(ContainerStatus.newInstance(container, state, "", 0)));
    containers.values().removeIf(ContainerState.COMPLETE::equals);
    return statuses;
  }

  NodeHeartbeatResponse heartbeat() throws IOException, YarnException {
    NodeStatus status = NodeStatus.newInstance(id, responseId, report(), List.of(),
        NodeHealthStatus.newInstance(true, "", System.currentTimeMillis()), null, null, null);
    NodeHeartbeatResponse reply =
        tracker.nodeHeartbeat(NodeHeartbeatRequest.newInstance(status, containerKey, nodeKey, null));
    responseId = reply.getResponseId();
    reply.getContainersToCleanup().forEach(this::end);
    return reply;
  }

  @Override
  public void close() {
    server.stop();
  }
}
