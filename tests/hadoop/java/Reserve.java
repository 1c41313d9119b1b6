import java.util.List;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.api.protocolrecords.ReservationDeleteRequest;
import org.apache.hadoop.yarn.api.protocolrecords.ReservationListRequest;
import org.apache.hadoop.yarn.api.protocolrecords.ReservationSubmissionRequest;
import org.apache.hadoop.yarn.api.protocolrecords.ReservationUpdateRequest;
import org.apache.hadoop.yarn.api.records.ReservationAllocationState;
import org.apache.hadoop.yarn.api.records.ReservationDefinition;
import org.apache.hadoop.yarn.api.records.ReservationId;
import org.apache.hadoop.yarn.api.records.ReservationRequest;
import org.apache.hadoop.yarn.api.records.ReservationRequestInterpreter;
import org.apache.hadoop.yarn.api.records.ReservationRequests;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * YarnClient's reservation calls. Arguments: "submit QUEUE COUNT START END", which prints the id;
 * "update ID COUNT START END"; "delete ID"; or "list QUEUE".
 */
final class Reserve extends Configured implements Tool {
  @Override
  public int run(String[] args) throws Exception {
    try (YarnClient client = YarnClient.createYarnClient()) {
      client.init(new YarnConfiguration());
      client.start();
      switch (args[0]) {
        case "submit" -> {
          var id = client.createReservation().getReservationId();
          client.submitReservation(
              ReservationSubmissionRequest.newInstance(definition(args), args[1], id));
          System.out.println(id);
        }
        case "update" ->
            client.updateReservation(
                ReservationUpdateRequest.newInstance(
                    definition(args), ReservationId.parseReservationId(args[1])));
        case "delete" ->
            client.deleteReservation(
                ReservationDeleteRequest.newInstance(ReservationId.parseReservationId(args[1])));
        case "list" ->
            client
                .listReservations(ReservationListRequest.newInstance(args[1], "", true))
                .getReservationAllocationState()
                .forEach(Reserve::print);
        default -> throw new IllegalArgumentException("unknown call " + args[0]);
      }
    }
    return 0;
  }

  private static ReservationDefinition definition(String[] args) {
    int count = Integer.parseInt(args[2]);
    long start = Long.parseLong(args[3]);
    long end = Long.parseLong(args[4]);
    var stage =
        ReservationRequest.newInstance(Resource.newInstance(1024, 1), count, count, end - start);
    var stages =
        ReservationRequests.newInstance(List.of(stage), ReservationRequestInterpreter.R_ORDER);
    return ReservationDefinition.newInstance(start, end, stages, "test");
  }

  private static void print(ReservationAllocationState booking) {
    var definition = booking.getReservationDefinition();
    var stages = definition.getReservationRequests();
    System.out.printf(
        "%s %s %s %s %d",
        booking.getReservationId(),
        booking.getUser(),
        definition.getReservationName(),
        stages.getInterpreter(),
        stages.getReservationResources().get(0).getNumContainers());
    for (var part : booking.getResourceAllocationRequests()) {
      System.out.printf(
          ": %d MB from %d to %d",
          part.getCapability().getMemorySize(), part.getStartTime(), part.getEndTime());
    }
    System.out.println();
  }
}
