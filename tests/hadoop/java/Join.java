import java.util.List;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.api.ResourceTracker;
import org.apache.hadoop.yarn.server.api.ServerRMProxy;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;

/** Registers a node as HOST:PORT, and prints what it is told to do. */
final class Join extends Configured implements Tool {
  @Override
  public int run(String[] args) throws Exception {
    var request =
        RegisterNodeManagerRequest.newInstance(
            NodeId.fromString(args[0]), 0, Resource.newInstance(1024, 1), "3.5.0", List.of(), List.of());
    var tracker = ServerRMProxy.createRMProxy(getConf(), ResourceTracker.class);
    System.out.print(tracker.registerNodeManager(request).getNodeAction());
    return 0;
  }
}
