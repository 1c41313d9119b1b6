import java.security.PrivilegedExceptionAction;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.FinishApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.ServerRMProxy;

/**
 * What the manager makes of an application's end. "finish STATUS" unregisters a master with that
 * status and prints the one reported. "ignore N" kills an application whose node goes on running
 * its master, and prints in how many of N heartbeats the node was told to stop it.
 */
final class Outcomes extends Configured implements Tool {
  @Override
  public int run(String[] args) throws Exception {
    try (YarnClient client = YarnClient.createYarnClient()) {
      client.init(getConf());
      client.start();
      System.out.println(
          args[0].equals("finish")
              ? finish(client, FinalApplicationStatus.valueOf(args[1]))
              : ignore(client, Integer.parseInt(args[1])));
    }
    return 0;
  }

  private static ApplicationId submit(YarnClient client, boolean unmanaged) throws Exception {
    var app = client.createApplication().getApplicationSubmissionContext();
    app.setQueue("root.a");
    app.setUnmanagedAM(unmanaged);
    app.setResource(Resource.newInstance(1024, 1));
    var command = List.of("true");
    app.setAMContainerSpec(
        ContainerLaunchContext.newInstance(Map.of(), Map.of(), command, Map.of(), null, Map.of()));
    return client.submitApplication(app);
  }

  private String finish(YarnClient client, FinalApplicationStatus status) throws Exception {
    ApplicationId id = submit(client, true);
    while (client.getAMRMToken(id) == null) {
      Thread.sleep(50);
    }
    var caller = UserGroupInformation.createRemoteUser("alice");
    caller.addToken(client.getAMRMToken(id));
    var manager = caller.doAs((PrivilegedExceptionAction<ApplicationMasterProtocol>) () ->
        ClientRMProxy.createRMProxy(getConf(), ApplicationMasterProtocol.class));
    manager.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
    manager.finishApplicationMaster(FinishApplicationMasterRequest.newInstance(status, "", ""));
    while (client.getApplicationReport(id).getYarnApplicationState() != YarnApplicationState.FINISHED) {
      Thread.sleep(50);
    }
    return id + " " + client.getApplicationReport(id).getFinalApplicationStatus();
  }

  private String ignore(YarnClient client, int heartbeats) throws Exception {
    var tracker = ServerRMProxy.createRMProxy(getConf(), ResourceTracker.class);
    try (var node = new SimulatedNode(getConf(), tracker, "127.0.0.9", Resource.newInstance(4096, 4))) {
      ApplicationId id = submit(client, false);
      while (node.launches.isEmpty()) {
        node.heartbeat();
        Thread.sleep(50);
      }
      var attempt = client.getApplicationReport(id).getCurrentApplicationAttemptId();
      var master = client.getApplicationAttemptReport(attempt).getAMContainerId();
      node.obeys = false;
      node.run(master);
      node.heartbeat();
      client.killApplication(id);
      int told = 0;
      for (int beat = 0; beat < heartbeats; beat++) {
        Thread.sleep(300);
        var reply = node.heartbeat();
        if (reply.getContainersToCleanup().contains(master) || reply.getApplicationsToCleanup().contains(id)) {
          told++;
        }
      }
      return Integer.toString(told);
    }
  }
}
