import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.ReservationId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Submits an application and prints its id. Arguments are KEY=VALUE; only "command" is needed. */
final class Submit extends Configured implements Tool {
  @Override
  public int run(String[] args) throws Exception {
    var options = new HashMap<String, String>();
    for (String arg : args) {
      options.put(arg.split("=", 2)[0], arg.split("=", 2)[1]);
    }
    try (YarnClient client = YarnClient.createYarnClient()) {
      client.init(new YarnConfiguration());
      client.start();
      var app = client.createApplication().getApplicationSubmissionContext();
      app.setApplicationName(options.getOrDefault("name", "test"));
      app.setApplicationType(options.getOrDefault("type", "YARN"));
      app.setQueue(options.getOrDefault("queue", "root.a"));
      app.setApplicationTags(Set.of(options.getOrDefault("tags", "none").split(",")));
      app.setKeepContainersAcrossApplicationAttempts(options.containsKey("keep"));
      app.setReservationID(ReservationId.parseReservationId(options.get("reservation")));
      app.setResource(
          Resource.newInstance(Integer.parseInt(options.getOrDefault("memory", "1024")), 1));
      if (options.containsKey("host")) {
        app.setAMContainerResourceRequests(tiedTo(options.get("host"), "/default-rack", app.getResource()));
      }
      var environment = Map.of("CLASSPATH", System.getenv("CLASSPATH"));
      var command = List.of(options.get("command") + " ><LOG_DIR>/stdout 2><LOG_DIR>/stderr");
      app.setAMContainerSpec(
          ContainerLaunchContext.newInstance(Map.of(), environment, command, Map.of(), null, Map.of()));
      if (options.containsKey("token")) {
        var token = Tokens.parse(options.get("token"));
        var credentials = new Credentials();
        credentials.addToken(token.getService(), token);
        var bytes = new DataOutputBuffer();
        credentials.writeTokenStorageToStream(bytes);
        app.getAMContainerSpec().setTokens(ByteBuffer.wrap(bytes.getData(), 0, bytes.getLength()));
      }
      System.out.println(client.submitApplication(app));
    }
    return 0;
  }

  /** A master's requests for this host alone, or without one for this rack alone. */
  static List<ResourceRequest> tiedTo(String host, String rack, Resource size) {
    var requests = new ArrayList<ResourceRequest>();
    Priority first = Priority.newInstance(0);
    requests.add(ResourceRequest.newInstance(first, ResourceRequest.ANY, size, 1, false));
    requests.add(ResourceRequest.newInstance(first, rack, size, 1, host == null));
    if (host != null) {
      requests.add(ResourceRequest.newInstance(first, host, size, 1, true));
    }
    return requests;
  }
}
