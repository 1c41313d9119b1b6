import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.ResourceUtilization;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.ServerRMProxy;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerResponse;
import org.apache.hadoop.yarn.server.api.protocolrecords.UnRegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.records.NodeAction;
import org.apache.hadoop.yarn.server.api.records.NodeHealthStatus;
import org.apache.hadoop.yarn.server.api.records.NodeStatus;
import org.apache.hadoop.yarn.util.Records;

/**
 * Loads a manager with nodes and masters that only speak. Arguments: NODES ROOM MASTERS ASK
 * HEARTBEAT_MS ASK_MS. Each line of input is answered with the containers granted and ended so far.
 * At the end of the input, the masters finish and the nodes leave.
 */
public final class Load {
  private static final int FIRST_PORT = 10_000;
  private static final int THREADS = 8;
  private static final YarnConfiguration CONF = new YarnConfiguration();
  private static final List<Node> NODES = new ArrayList<>();
  private static final AtomicLong GRANTED = new AtomicLong();
  private static final AtomicLong ENDED = new AtomicLong();

  private Load() {}

  private interface Caller {
    void call() throws Exception;

    void leave() throws Exception;
  }

  private static final class Node implements Caller {
    private final Queue<ContainerId> running = new ConcurrentLinkedQueue<>();
    private final ResourceTracker tracker;
    private final NodeId id;
    private final RegisterNodeManagerResponse keys;
    private int responseId;

    Node(ResourceTracker tracker, int number, int room) throws Exception {
      this.tracker = tracker;
      id = NodeId.newInstance("127.1." + number / 256 + "." + number % 256, FIRST_PORT + number);
      var request =
          RegisterNodeManagerRequest.newInstance(
              id, id.getPort(), Resource.newInstance(1024L * room, room), "3.5.0", List.of(), List.of());
      request.setNodeStatus(status(List.of()));
      keys = tracker.registerNodeManager(request);
    }

    private NodeStatus status(List<ContainerStatus> ended) {
      var health = NodeHealthStatus.newInstance(true, "", 0);
      var idle = ResourceUtilization.newInstance(0, 0, 0);
      return NodeStatus.newInstance(id, responseId, ended, List.of(), health, idle, idle, List.of());
    }

    @Override
    public void call() throws Exception {
      var ended = new ArrayList<ContainerStatus>();
      for (var container = running.poll(); container != null; container = running.poll()) {
        ended.add(ContainerStatus.newInstance(container, ContainerState.COMPLETE, "", 0));
      }
      var reply =
          tracker.nodeHeartbeat(
              NodeHeartbeatRequest.newInstance(
                  status(ended), keys.getContainerTokenMasterKey(), keys.getNMTokenMasterKey(), Set.of()));
      if (reply.getNodeAction() != NodeAction.NORMAL) {
        throw new IllegalStateException(id + " was turned away: " + reply.getDiagnosticsMessage());
      }
      responseId = reply.getResponseId();
    }

    @Override
    public void leave() throws Exception {
      tracker.unRegisterNodeManager(UnRegisterNodeManagerRequest.newInstance(id));
    }
  }

  private static final class App implements Caller {
    private final ApplicationMasterProtocol scheduler;
    private final int count;
    private int responseId;

    App(YarnClient client, int number, int count) throws Exception {
      this.count = count;
      var submission = client.createApplication().getApplicationSubmissionContext();
      submission.setQueue("root.q" + number);
      submission.setUnmanagedAM(true);
      submission.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
      var app = client.submitApplication(submission);
      while (client.getAMRMToken(app) == null) {
        Thread.sleep(5);
      }
      var token = client.getAMRMToken(app);
      token.setService(ClientRMProxy.getAMRMTokenService(CONF));
      var user = UserGroupInformation.createRemoteUser(app.toString());
      user.addToken(token);
      PrivilegedExceptionAction<ApplicationMasterProtocol> connect =
          () -> ClientRMProxy.createRMProxy(CONF, ApplicationMasterProtocol.class);
      scheduler = user.doAs(connect);
      scheduler.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
    }

    @Override
    public void call() throws Exception {
      var size = Resource.newInstance(1024, 1);
      var ask = ResourceRequest.newInstance(Priority.newInstance(0), ResourceRequest.ANY, size, count);
      var reply = scheduler.allocate(AllocateRequest.newInstance(responseId, 0, List.of(ask), List.of(), null));
      responseId = reply.getResponseId();
      for (Container container : reply.getAllocatedContainers()) {
        NODES.get(container.getNodeId().getPort() - FIRST_PORT).running.add(container.getId());
      }
      GRANTED.addAndGet(reply.getAllocatedContainers().size());
      ENDED.addAndGet(reply.getCompletedContainersStatuses().size());
    }

    @Override
    public void leave() throws Exception {
      scheduler.finishApplicationMaster(
          FinishApplicationMasterRequest.newInstance(FinalApplicationStatus.SUCCEEDED, "", ""));
    }
  }

  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> fail(thrown));
    CONF.setLong(YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_INTERVAL_MS, 5);
    var tracker = ServerRMProxy.createRMProxy(CONF, ResourceTracker.class);
    for (int number = 0; number < Integer.parseInt(args[0]); number++) {
      NODES.add(new Node(tracker, number, Integer.parseInt(args[1])));
    }
    var apps = new ArrayList<App>();
    try (var client = YarnClient.createYarnClient()) {
      client.init(CONF);
      client.start();
      for (int number = 0; number < Integer.parseInt(args[2]); number++) {
        apps.add(new App(client, number, Integer.parseInt(args[3])));
      }
    }
    var heartbeats = repeat(NODES, Long.parseLong(args[4]));
    var asks = repeat(apps, Long.parseLong(args[5]));
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    while (input.readLine() != null) {
      System.out.println(GRANTED.get() + " " + ENDED.get());
    }
    dismiss(asks, apps);
    dismiss(heartbeats, NODES);
    System.exit(0);
  }

  /** Spreads the callers evenly over the period. As in a real one, a pause follows each call. */
  private static ScheduledExecutorService repeat(List<? extends Caller> callers, long periodMillis) {
    var pool = Executors.newScheduledThreadPool(THREADS);
    for (int number = 0; number < callers.size(); number++) {
      var caller = callers.get(number);
      Runnable call =
          () -> {
            try {
              caller.call();
            } catch (Exception thrown) {
              fail(thrown);
            }
          };
      long phase = periodMillis * number / callers.size();
      pool.scheduleWithFixedDelay(call, phase, periodMillis, TimeUnit.MILLISECONDS);
    }
    return pool;
  }

  private static void dismiss(ScheduledExecutorService pool, List<? extends Caller> callers)
      throws Exception {
    pool.shutdown();
    pool.awaitTermination(5, TimeUnit.MINUTES);
    for (Caller caller : callers) {
      caller.leave();
    }
  }

  private static void fail(Throwable thrown) {
    thrown.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
