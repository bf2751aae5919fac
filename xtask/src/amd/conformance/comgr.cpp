// Asks AMD's code object library, which the runtime uses, about a file.
//   comgr FILE      prints the target of a code object, and then its metadata a line at a time
//   comgr FILE ISA  writes the code object that the runtime would take from a bundle
#include <amd_comgr/amd_comgr.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

#define REQUIRE(call)                                  \
  if ((call) != AMD_COMGR_STATUS_SUCCESS) {            \
    std::fprintf(stderr, "%s has failed\n", #call);    \
    std::exit(1);                                      \
  }

static std::string text(amd_comgr_metadata_node_t node) {
  size_t size;
  REQUIRE(amd_comgr_get_metadata_string(node, &size, nullptr));
  std::string value(size, 0);
  REQUIRE(amd_comgr_get_metadata_string(node, &size, value.data()));
  return value.c_str();
}

static void print(const std::string &key, amd_comgr_metadata_node_t node) {
  amd_comgr_metadata_kind_t kind;
  REQUIRE(amd_comgr_get_metadata_kind(node, &kind));
  if (kind == AMD_COMGR_METADATA_KIND_STRING) {
    std::printf("%s %s\n", key.c_str(), text(node).c_str());
  } else if (kind == AMD_COMGR_METADATA_KIND_MAP) {
    auto each = [](amd_comgr_metadata_node_t key, amd_comgr_metadata_node_t value, void *) {
      print(text(key), value);
      return AMD_COMGR_STATUS_SUCCESS;
    };
    REQUIRE(amd_comgr_iterate_map_metadata(node, each, nullptr));
  } else {
    size_t count;
    REQUIRE(amd_comgr_get_metadata_list_size(node, &count));
    for (size_t index = 0; index < count; index++) {
      amd_comgr_metadata_node_t item;
      REQUIRE(amd_comgr_index_list_metadata(node, index, &item));
      print(key, item);
    }
  }
}

int main(int count, char **arguments) {
  std::ifstream file(arguments[1], std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  amd_comgr_data_t data;
  REQUIRE(amd_comgr_create_data(count > 2 ? AMD_COMGR_DATA_KIND_FATBIN : AMD_COMGR_DATA_KIND_EXECUTABLE, &data));
  REQUIRE(amd_comgr_set_data(data, bytes.size(), bytes.data()));
  if (count > 2) {
    amd_comgr_code_object_info_t found = {arguments[2], 0, 0};
    REQUIRE(amd_comgr_lookup_code_object(data, &found, 1));
    return std::fwrite(bytes.data() + found.offset, found.size, 1, stdout) != 1;
  }
  // This version of the library does not know the latest processors.
  char isa[256] = "unknown";
  size_t size = sizeof isa;
  amd_comgr_get_data_isa_name(data, &size, isa);
  std::printf("%s\n", isa);
  amd_comgr_metadata_node_t root;
  REQUIRE(amd_comgr_get_data_metadata(data, &root));
  print("", root);
}
