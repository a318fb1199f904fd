// The JSON that a page carries. traces/viewer/src/data.ts declares its shape.
#pragma once

#include <boost/json.hpp>

#include "traces/views.h"

namespace tpusim::traces {

/// The data of one launch. The timeline is compressed inside it, so that the page can show the
/// summary before it has decoded the timeline.
boost::json::object launchData(const Recording& recording, const SourceReader& read);
boost::json::object timelineData(const Timeline& timeline);
boost::json::array loadsData(const Loads& loads);
boost::json::object profileData(const RecordedProfile& recorded, const SourceReader& read);
boost::json::object pipelineData(const PipelineReport& report);

}  // namespace tpusim::traces
