/* Runs a SavedModel on one encoded picture through TensorFlow's C API, as TF Serving loads it.
 *
 * run_saved_model FOLDER PICTURE INPUT_OPERATION OUTPUT_OPERATION OUTPUT_COUNT
 *
 * Prints a line for each output, with its values between tabs.
 */
#include <stdio.h>
#include <stdlib.h>

#include <tensorflow/c/c_api.h>

enum { MOST_OUTPUTS = 8, MOST_BYTES = 1 << 24 };

static void require(int condition, const char *problem) {
  if (!condition) {
    fprintf(stderr, "%s\n", problem);
    exit(1);
  }
}

static TF_Tensor *read_picture(const char *path) {
  static char contents[MOST_BYTES];
  FILE *file = fopen(path, "rb");
  require(file != NULL, "Cannot open the picture.");
  size_t size = fread(contents, 1, sizeof contents, file);
  fclose(file);
  const int64_t shape[] = {1};
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, shape, 1, sizeof(TF_TString));
  TF_TString_Init(TF_TensorData(tensor));
  TF_TString_Copy(TF_TensorData(tensor), contents, size);
  return tensor;
}

static void print_tensor(TF_Tensor *tensor) {
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
    if (i > 0) putchar('\t');
    if (TF_TensorType(tensor) == TF_STRING) {
      TF_TString *text = (TF_TString *)TF_TensorData(tensor) + i;
      fwrite(TF_TString_GetDataPointer(text), 1, TF_TString_GetSize(text), stdout);
    } else {
      printf("%.8g", ((float *)TF_TensorData(tensor))[i]);
    }
  }
  putchar('\n');
}

int main(int count, char **arguments) {
  require(count == 6, "Give FOLDER PICTURE INPUT_OPERATION OUTPUT_OPERATION OUTPUT_COUNT.");
  int outputs = atoi(arguments[5]);
  require(outputs > 0 && outputs <= MOST_OUTPUTS, "OUTPUT_COUNT is out of range.");
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  const char *tag = "serve";
  TF_Session *session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, arguments[1],
                                                     &tag, 1, graph, NULL, status);
  require(TF_GetCode(status) == TF_OK, TF_Message(status));

  TF_Output input = {TF_GraphOperationByName(graph, arguments[3]), 0}, wanted[MOST_OUTPUTS];
  for (int i = 0; i < outputs; i++) {
    wanted[i] = (TF_Output){TF_GraphOperationByName(graph, arguments[4]), i};
  }
  require(input.oper && wanted[0].oper, "The graph lacks one of those operations.");
  TF_Tensor *picture = read_picture(arguments[2]), *results[MOST_OUTPUTS];
  TF_SessionRun(session, NULL, &input, &picture, 1, wanted, results, outputs, NULL, 0, NULL, status);
  require(TF_GetCode(status) == TF_OK, TF_Message(status));
  for (int i = 0; i < outputs; i++) print_tensor(results[i]);
  return 0;
}
