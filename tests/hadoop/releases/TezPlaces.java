import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.tez.client.TezClient;
import org.apache.tez.dag.api.DAG;
import org.apache.tez.dag.api.ProcessorDescriptor;
import org.apache.tez.dag.api.TaskLocationHint;
import org.apache.tez.dag.api.TezConfiguration;
import org.apache.tez.dag.api.Vertex;
import org.apache.tez.dag.api.VertexLocationHint;
import org.apache.tez.dag.api.client.DAGStatus;
import org.apache.tez.runtime.api.ProcessorContext;
import org.apache.tez.runtime.library.processor.SimpleProcessor;

/** A Tez DAG with a task for each host. Arguments: GATE HOST... Each task notes in GATE where it ran. */
public final class TezPlaces extends SimpleProcessor {
  public TezPlaces(ProcessorContext context) {
    super(context);
  }

  @Override
  public void run() throws Exception {
    Files.write(
        Paths.get(System.getenv("GATE"), "task-" + getContext().getTaskIndex()),
        System.getenv("NM_HOST").getBytes(StandardCharsets.UTF_8));
  }

  public static void main(String[] args) throws Exception {
    List<TaskLocationHint> hints = new ArrayList<>();
    for (int at = 1; at < args.length; at++) {
      hints.add(TaskLocationHint.createTaskLocationHint(Collections.singleton(args[at]), null));
    }
    Vertex vertex = Vertex.create("places", ProcessorDescriptor.create(TezPlaces.class.getName()), hints.size())
        .setLocationHint(VertexLocationHint.create(hints))
        .setTaskEnvironment(Collections.singletonMap("GATE", args[0]));
    TezClient tez = TezClient.create("places", new TezConfiguration());
    tez.start();
    DAGStatus status = tez.submitDAG(DAG.create("places").addVertex(vertex)).waitForCompletion();
    System.out.println(status);
    tez.stop();
    System.exit(status.getState() == DAGStatus.State.SUCCEEDED ? 0 : 1);
  }
}
