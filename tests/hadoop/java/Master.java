import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;

/**
 * A small application master. Arguments: GATE TASKS. It keeps TASKS sleeping containers running
 * until GATE/open exists, and leaves a mark in the folder GATE for everything that it hears.
 * Each time that GATE/more appears, it asks for one more. If GATE/pages exists, it serves a page.
 * {@link Orders} has the other orders.
 */
public final class Master {
  private static final Resource SIZE = Resource.newInstance(1024, 1);
  private static final ContainerRequest ASK =
      new ContainerRequest(SIZE, null, null, Priority.newInstance(1));

  private Master() {}

  /** Returns its address. */
  private static String servePage() throws Exception {
    String host = System.getenv("NM_HOST");
    var server = HttpServer.create(new InetSocketAddress(host, 0), 0);
    server.createContext("/", exchange -> {
      exchange.getResponseHeaders().set("Content-Type", "text/plain");
      exchange.sendResponseHeaders(200, 0);
      try (var body = exchange.getResponseBody()) {
        body.write("The master's own page".getBytes());
      }
    });
    server.start();
    return "http://" + host + ":" + server.getAddress().getPort() + "/";
  }

  public static void main(String[] args) throws Exception {
    Path gate = Path.of(args[0]);
    var conf = new YarnConfiguration();
    AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
    manager.init(conf);
    manager.start();
    NMClient nodes = NMClient.createNMClient();
    nodes.init(conf);
    nodes.start();
    nodes.cleanupRunningContainersOnStop(false);

    for (var token : UserGroupInformation.getCurrentUser().getTokens()) {
      if (token.getKind().equals(AMRMTokenIdentifier.KIND_NAME)) {
        mark(gate, "first-token", token.encodeToUrlString());
      }
    }
    String pages = Files.exists(gate.resolve("pages")) ? servePage() : "";
    var orders = new Orders(gate, manager, nodes);
    var kept = manager.registerApplicationMaster("master", 1, pages, Orders.constraints(conf)).getContainersFromPreviousAttempts();
    for (Container container : kept) {
      mark(gate, "kept-" + container.getId(), "");
    }
    for (int tasks = kept.size(); tasks < Integer.parseInt(args[1]); tasks++) {
      manager.addContainerRequest(ASK);
    }
    mark(gate, "asked", Long.toString(System.currentTimeMillis()));
    while (!Files.exists(gate.resolve("open"))) {
      if (Files.deleteIfExists(gate.resolve("more"))) {
        manager.addContainerRequest(ASK);
      }
      orders.follow();
      var reply = manager.allocate(0.5f);
      orders.hear(reply);
      for (Container container : reply.getAllocatedContainers()) {
        boolean isSpread = Orders.isSpread(container);
        if (!isSpread) {
          manager.removeContainerRequest(ASK);
        }
        var sleep = List.of("sleep 1000");
        nodes.startContainer(
            container,
            ContainerLaunchContext.newInstance(Map.of(), Map.of(), sleep, Map.of(), null, Map.of()));
        mark(gate, (isSpread ? "spread-" : "task-") + container.getId(), container.getNodeId().toString());
      }
      for (ContainerStatus ended : reply.getCompletedContainersStatuses()) {
        mark(gate, "ended-" + ended.getContainerId(), ended.getExitStatus() + " " + ended.getDiagnostics());
        if (!orders.hasSpread(ended.getContainerId())) {
          manager.addContainerRequest(ASK);
        }
      }
      for (NodeReport node : reply.getUpdatedNodes()) {
        mark(gate, "node-" + node.getNodeState(), node.getNodeId().toString());
      }
      if (reply.getAMRMToken() != null) {
        mark(gate, "token-" + reply.getResponseId(), "");
      }
      Thread.sleep(200);
    }
    manager.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "done", "");
    manager.stop();
  }

  /** Moves the mark into place, so that nobody reads it half written. */
  static void mark(Path gate, String name, String text) throws Exception {
    var draft = Files.writeString(Files.createTempFile(gate, ".", ""), text);
    Files.move(draft, gate.resolve(name), StandardCopyOption.REPLACE_EXISTING);
  }
}
