// Sources include this under ASCENDC_CPU_DEBUG. Here `<<<>>>` needs no header.
#pragma once
