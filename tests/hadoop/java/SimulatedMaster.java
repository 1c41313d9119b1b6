import java.io.IOException;
import java.nio.ByteBuffer;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.DataInputByteBuffer;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** An application's master, which keeps asking until it holds as many tasks as it wants. */
final class SimulatedMaster implements AutoCloseable {
  final ApplicationId id;
  final String user;
  /** Oldest first. */
  final Map<ContainerId, SimulatedNode> tasks = new LinkedHashMap<>();
  final Placements placements = new Placements();
  boolean refused;
  boolean killed;
  private ApplicationMasterProtocol manager;
  private int responseId;
  private int wanted;
  private int lastAsked;
  private Resource size;
  private String label;

  SimulatedMaster(ApplicationId id, String user) {
    this.id = id;
    this.user = user;
  }

  boolean isRunning() {
    return manager != null;
  }

  void want(int count, Resource size, String label) {
    this.wanted = count;
    this.size = size;
    this.label = label;
  }

  void register(Configuration conf, ByteBuffer tokens) throws Exception {
    DataInputByteBuffer in = new DataInputByteBuffer();
    in.reset(tokens);
    Credentials credentials = new Credentials();
    credentials.readTokenStorageStream(in);
    UserGroupInformation caller = UserGroupInformation.createRemoteUser(user);
    caller.addCredentials(credentials);
    manager = caller.doAs((PrivilegedExceptionAction<ApplicationMasterProtocol>) () ->
        ClientRMProxy.createRMProxy(conf, ApplicationMasterProtocol.class));
    manager.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
  }

  /** Asks for the replacement before the node reports the end, so that the two do not race. */
  void replaceOldestTask(Map<NodeId, SimulatedNode> nodes) throws IOException, YarnException {
    ContainerId oldest = tasks.keySet().iterator().next();
    SimulatedNode node = tasks.remove(oldest);
    allocate(nodes);
    node.end(oldest);
  }

  private void endOldestTask() {
    ContainerId oldest = tasks.keySet().iterator().next();
    tasks.remove(oldest).end(oldest);
  }

  /** One allocate call. Says whether a task came or was taken away. */
  boolean allocate(Map<NodeId, SimulatedNode> nodes) throws IOException, YarnException {
    List<ResourceRequest> asks = new ArrayList<>();
    int missing = Math.max(0, wanted - tasks.size());
    if (missing != lastAsked) {
      asks.add(ResourceRequest.newInstance(
          Priority.newInstance(1), ResourceRequest.ANY, size, missing, true, label));
    }
    AllocateRequest request = AllocateRequest.newInstance(responseId, 0, asks, List.of(), null);
    placements.addTo(request);
    AllocateResponse reply = manager.allocate(request);
    responseId = reply.getResponseId();
    lastAsked = missing;
    boolean changed = placements.hear(reply) | !reply.getAllocatedContainers().isEmpty();
    for (Container granted : reply.getAllocatedContainers()) {
      SimulatedNode node = nodes.get(granted.getNodeId());
      node.run(granted.getId());
      if (granted.getAllocationTags().isEmpty()) {
        tasks.put(granted.getId(), node);
        lastAsked--;
      }
    }
    for (ContainerStatus ended : reply.getCompletedContainersStatuses()) {
      changed |= tasks.remove(ended.getContainerId()) != null;
    }
    // Hadoop grants twice when a new count crosses a grant on the wire.
    while (tasks.size() > wanted) {
      endOldestTask();
    }
    return changed;
  }

  @Override
  public void close() {
    if (manager != null) {
      RPC.stopProxy(manager);
      manager = null;
    }
  }
}
