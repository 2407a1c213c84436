// Rules with a fault planted in one op, for testing the tools that find faults.

#ifndef AUTOCHUNK_TESTS_FAULTS_FAULTS_H_
#define AUTOCHUNK_TESTS_FAULTS_FAULTS_H_

#include <string>

#include "rules/registry.h"

namespace autochunk {

// `op` is pointwise, like "aten.exp". `fault` is "abort", "hang",
// "compile_error", "run_error" or "wrong".
RuleRegistry RulesWithFault(const std::string& op, const std::string& fault);

}  // namespace autochunk

#endif  // AUTOCHUNK_TESTS_FAULTS_FAULTS_H_
